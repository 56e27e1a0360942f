"""Seeded random control of real runs, and what must hold whatever the order."""

import itertools
import random
from collections import defaultdict
from contextlib import suppress
from typing import get_args

import asyncpg
import pytest
from lab import until

from retinue.types.errors import Conflict
from retinue.types.status import OPEN, Status

# Written out again, so that a change to the schema's table has to be made twice.
MAY_FOLLOW = {
    "pending": {"running", "paused", "succeeded", "failed", "cancelled", "skipped"},
    "running": {"retrying", "paused", "needs_review", "succeeded", "failed", "timed_out", "cancelled"},
    "retrying": {"running", "paused", "failed", "cancelled"},
    "paused": {"running", "succeeded", "failed", "cancelled", "skipped"},
    "needs_review": {"running", "paused", "failed", "cancelled"},
    "succeeded": {"failed"},
}


def random_work(dice, depth=0):
    name = f"n{dice.getrandbits(40)}"
    choices = [
        {"tool": "nap", "name": name, "seconds": dice.random() / 5},
        {"tool": "pay", "amount": dice.getrandbits(40)},
        {"tool": "send_mail", "to": name},
        {"fail_once": name},
        {"delegate": "drafter", "inputs": [name]},
    ]
    if depth < 2:
        choices.append({"delegate": "caller", "inputs": [random_work(dice, depth + 1) for _ in range(2)]})
    return dice.sample(choices, 3)


def meddle(lab, run, dice):
    view, reviews = lab.do.show(run), lab.do.reviews(run)
    key = dice.choice([None, *(task.key for task in view.tasks)])
    act = dice.choice(["pause", "resume", "resume", "decide", "decide", "decide", "cancel", "fail"])
    with suppress(Conflict):  # the run got there first
        if view.ended_at:
            lab.do.rerun(run)
        elif act == "decide":
            for review in reviews[:2]:
                lab.do.decide(review.review_id, dice.choice(review.decisions), reason="why not")
        elif key or act in ("pause", "resume") or (act == "cancel" and dice.random() < 0.5):
            getattr(lab.do, act)(run, key)


def see_through(lab, run):
    with suppress(Conflict):
        if lab.sql("SELECT 1 FROM retinue.tasks WHERE run_id = $1 AND (status = 'paused' OR pause_requested)", run):
            lab.do.resume(run)
        for review in lab.do.reviews(run):
            lab.do.decide(review.review_id, review.decisions[0])
    return lab.do.show(run).ended_at


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_any_order_of_control_leaves_a_sound_record(lab, seed):
    dice = random.Random(seed)
    inputs = [random_work(dice) for _ in range(4)]
    run = lab.start("many", {"agent": "caller", "inputs": inputs, "on_failure": dice.choice(["fail", "continue"])})
    for _ in range(30):
        lab.do.wait(run, timeout=dice.random() / 15)
        meddle(lab, run, dice)
    until(lambda: see_through(lab, run))

    lives = defaultdict(list)
    for event in lab.events(run):
        lives[event.task_id].append(event.status)
    rows = lab.sql("SELECT task_id, status FROM retinue.tasks WHERE run_id = $1", run)
    assert {task_id: life[-1] for task_id, life in lives.items()} == dict(map(tuple, rows))
    for life in lives.values():
        assert (life[0], life[-1] in OPEN) == ("pending", False)
        assert all(after == before or after in MAY_FOLLOW[before] for before, after in itertools.pairwise(life))
    assert (lab.open_rows(run), lab.do.reviews(run)) == ([], [])
    for effect in ("mail", "pay"):
        asked_again = [r for r in lab.do.reviews(run, decided=True) if "already" in r.question or r.decision == "retry"]
        assert len(lab.marks(effect)) - len(set(lab.marks(effect))) <= len(asked_again)


def test_the_database_refuses_every_other_transition(lab):
    [task] = lab.run("one", {"agent": "same", "input": 1}).tasks
    forced = """
        DO $$ BEGIN
            SET LOCAL session_replication_role = replica;
            UPDATE retinue.tasks SET status = '{}' WHERE task_id = '{task}';
            SET LOCAL session_replication_role = origin;
            UPDATE retinue.tasks SET status = '{}' WHERE task_id = '{task}';
            RAISE 'allowed';
        END $$"""
    for before, after in itertools.permutations(get_args(Status), 2):
        allowed = after in MAY_FOLLOW.get(before, ())
        with pytest.raises(asyncpg.RaiseError if allowed else asyncpg.CheckViolationError):
            lab.sql(forced.format(before, after, task=task.task_id))
