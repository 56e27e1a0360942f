"""Workers and servers that die or stop."""

import asyncio
import os
import random
import signal
import time
from collections import Counter

import psutil
import pytest
from lab import Hold, attempts, until

from retinue import Client
from retinue.embedded import Stack
from retinue.testing import Call

AGENT = "agents: [{name: a, tools: [lookup, block], max_retries: 0}]"
WIDE = AGENT + "\nsteps: [{id: a, agent: a, for_each: '${{ input }}'}]"


def held_at_turn_two(lab):
    hold = Hold()

    def script(ask):
        if len(lab.model.asks) == 2:
            hold()
        return Call("lookup", key=str(ask.turn)) if ask.turn < 3 else "done"

    lab.model.script = script
    run = lab.start(lab.team(AGENT), "go")
    hold.wait()
    return run, hold


@pytest.mark.slow
def test_kills_at_random_points_repeat_no_recorded_call(new_lab):
    # A task that a worker has taken and not yet recorded when it dies comes back only after the heartbeat timeout.
    lab, dice = new_lab(files={"retinue.yaml": "heartbeat_timeout: 10s"}), random.Random(1)

    def script(ask):
        time.sleep(dice.random() / 20)
        return Call("lookup", key=f"{ask.prompt}.{ask.turn}") if ask.turn < 6 else ask.prompt

    lab.model.script = script
    run = lab.start(lab.team(WIDE), inputs := [str(number) for number in range(16)])
    asked_when_recorded = {}
    for progress in (7, 30, 61):
        worker = lab.start_worker()
        until(lambda progress=progress: len(lab.model.asks) >= progress)
        worker.kill()
        worker.wait()
        made = Counter([(ask.prompt, f"turn.{ask.turn}") for ask in lab.model.asks])
        made += Counter((key.split(".")[0], f"turn.{key.split('.')[1]}.0") for key in lab.marks("lookup"))
        for event in lab.events(run, "model_call_finished", "tool_call_finished"):
            call = (event.task_key.removeprefix("a."), event.payload["position"])
            asked_when_recorded.setdefault(call, made[call])
    lab.start_worker()
    ended = lab.wait(run)
    made = Counter([(ask.prompt, f"turn.{ask.turn}") for ask in lab.model.asks])
    made += Counter((key.split(".")[0], f"turn.{key.split('.')[1]}.0") for key in lab.marks("lookup"))
    assert len(asked_when_recorded) > 40
    assert {call: made[call] for call in asked_when_recorded} == asked_when_recorded
    assert (ended.output, {task.retry_count for task in ended.tasks}) == (inputs, {0})
    assert "interrupted" in {status for task in ended.tasks for status in attempts(task)}


@pytest.mark.slow
def test_worker_temporal_and_postgres_are_all_killed(new_lab, tmp_path_factory, request):
    """One run is amid a model call, one waits for a review, and one is paused."""
    servers = Stack(tmp_path_factory.mktemp("servers"))
    request.addfinalizer(servers.down)
    lab = new_lab(servers)
    worker = lab.start_worker()
    lab.model.script = lambda ask: "draft"
    reviewed = lab.start(lab.team("agents: [{name: a, review: always}]"), "go")
    [review] = lab.reviews(reviewed)
    lab.model.asks.clear()
    busy, _ = held_at_turn_two(lab)
    paused = lab.start("signed_off", "slow")
    lab.do.pause(paused)

    worker.kill()
    for service in servers.status():
        if service.running:
            family = [psutil.Process(service.pid), *psutil.Process(service.pid).children(recursive=True)]
            for process in family:
                os.kill(process.pid, signal.SIGKILL) if process.is_running() else None
    until(lambda: not any(service.running for service in servers.status()))
    assert servers.temporal().address == lab.env["TEMPORAL_ADDRESS"]
    servers.postgres()
    lab.signal(reviewed, "review", {"review_id": review.review_id, "decision": "approve"})  # while no worker is up
    lab.start_worker()

    assert lab.wait(reviewed).output == "draft"
    ended = lab.wait(busy)
    assert (ended.output, attempts(ended.tasks[0])) == ("done", ["interrupted", "succeeded"])
    assert ([ask.turn for ask in lab.model.asks], lab.marks("lookup")) == ([1, 2, 2, 3], ["1", "2"])
    assert lab.do.show(paused).status == "paused"
    lab.mark("slow")
    lab.signal(paused, "resume")
    assert lab.reviews(paused)[0].proposal == "SLOW"


@pytest.mark.parametrize(("answers", "turns"), [(True, [1, 2, 3]), (False, [1, 2, 2, 3])])
def test_sigterm_during_a_model_call_hands_the_task_on(new_lab, answers, turns):
    lab = new_lab(files={"retinue.yaml": f"drain_timeout: {60 if answers else 0.2}"})
    worker = lab.start_worker()
    run, hold = held_at_turn_two(lab)
    worker.terminate()
    until(lambda: "Stopping" in lab.worker_log())
    lab.start_worker()
    if answers:
        until(lambda: len(lab.sql("SELECT 1 FROM retinue.workers")) == 2)
        hold.release()
    ended = lab.wait(run)
    assert (ended.output, attempts(ended.tasks[0])) == ("done", ["interrupted", "succeeded"])
    assert (worker.wait(), [ask.turn for ask in lab.model.asks], lab.marks("lookup")) == (0, turns, ["1", "2"])


@pytest.mark.slow
def test_a_task_that_keeps_killing_workers_fails(new_lab):
    lab = new_lab()
    run, worker = lab.start("one", {"agent": "killer"}), lab.start_worker()
    while until(lambda worker=worker: lab.do.show(run).ended_at or worker.poll()) == -signal.SIGKILL:
        worker = lab.start_worker()
    [task] = lab.wait(run).tasks
    assert (task.error_type, attempts(task), len(lab.marks("killer"))) == ("worker_lost", ["interrupted"] * 5, 5)


@pytest.mark.slow
def test_a_blocking_tool_outlasts_the_heartbeat_timeout_and_blocks_no_one(new_lab):
    lab = new_lab(files={"retinue.yaml": "heartbeat_timeout: 3s"})
    lab.start_worker()
    run = lab.start("one", {"agent": "caller", "input": [{"tool": "block", "until": "go"}]})
    until(lambda: lab.marks("waiting-go"))
    assert lab.run("one", {"agent": "work", "input": "a"}).output == "A"

    def beating_for():
        [pending] = lab.call(lab.handle(run).describe()).raw_description.pending_activities
        return pending.last_heartbeat_time.seconds - pending.last_started_time.seconds

    until(lambda: beating_for() > 4)
    lab.mark("go")
    assert attempts(lab.wait(run).tasks[0]) == ["succeeded"]


@pytest.mark.slow
@pytest.mark.parametrize(("timeout", "stall"), [(4, 7), (20, 10.5)])
def test_a_worker_that_stood_still_goes_on_only_if_temporal_waited_for_it(new_lab, timeout, stall):
    lab, lapses = new_lab(files={"retinue.yaml": f"heartbeat_timeout: {timeout}s"}), stall > timeout
    lab.start_worker()
    run = lab.start("one", {"agent": "staller", "input": stall})
    [task] = lab.wait(run).tasks
    assert attempts(task) == ["interrupted"] * lapses + ["succeeded"]
    assert [event.attempt for event in lab.events(run, "tool_call_finished")] == [1 + lapses]


def test_one_of_many_migrates_an_empty_database(new_lab):
    lab = new_lab()

    async def migrate():
        async with Client(lab.project, environ=lab.env) as client:
            return await client.migrate()

    async def all_at_once():
        return await asyncio.gather(*(migrate() for _ in range(8)))

    assert sorted(map(bool, lab.call(all_at_once()))) == [False] * 7 + [True]
