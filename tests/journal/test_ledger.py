"""One ledger of effects for a run, its reruns and its forks. `test_families.py` tries the same rule at random."""

import json

import pytest
from lab import by_key, until

from retinue.testing import Call

POSTING = 'steps: [{id: post, tool: post, for_each: "${{ input }}"}]'
CLERK = "agents: [{name: clerk, tools: [post, issue_voucher, lookup]}]"


def posted(lab):
    return sorted(json.loads(line)["no"] for line in lab.marks("books"))


def numbers(*nos, **more):
    return [{"no": no, **more} for no in nos]


def calls_once(lab, call):
    lab.model.script = lambda ask: call(ask) if ask.turn == 1 else ask.news[0]


def fails_to_post(lab):
    lab.mark("main-closed")
    run = lab.run(lab.team(POSTING), numbers("A"))
    (lab.project / "marks/main-closed").unlink()
    assert (run.status, posted(lab)) == ("failed", [])
    return run.run_id


def tool_calls(lab, run, key):
    return [call for call in lab.do.task(run, key).calls if call.kind == "tool"]


def test_reworded_mails_to_a_longer_list_are_each_asked_about(lab):
    calls_once(lab, lambda ask: Call("post", no=ask.prompt, memo=ask.instructions))
    run = lab.run(lab.team(CLERK + '\nsteps: [{id: mail, agent: clerk, for_each: "${{ input }}"}]'), ["ann"])
    fork = lab.do.fork(run.run_id, ["new", "ann"], instructions={"clerk": "Be brief."})
    reviews = {review.proposal["no"]: review for review in lab.reviews(fork, 2)}
    [earlier] = reviews["ann"].earlier
    assert (earlier.run_id, earlier.arguments, earlier.result) == (run.run_id, {"no": "ann", "memo": ""}, "ann#1")
    assert posted(lab) == ["ann"]
    listing = lab.cli("reviews", fork).stdout
    assert ("Be brief." in listing, f"task mail.0 of run {run.run_id}" in listing) == (True, True)
    lab.do.decide(reviews["ann"].review_id, "happened")
    lab.do.decide(reviews["new"].review_id, "approve")
    assert (lab.wait(fork).output, posted(lab)) == (["new#2", "ann#1"], ["ann", "new"])


def test_a_changed_item_at_another_position_is_not_posted_unasked(lab):
    run = lab.run(lab.team(POSTING), numbers("A", total=1)).run_id
    fork = lab.do.fork(run, numbers("NEW", "A", total=2))
    assert ({review.earlier[0].arguments["total"] for review in lab.reviews(fork, 2)}, posted(lab)) == ({1}, ["A"])


def test_inserted_and_reordered_items_open_no_review(lab):
    run = lab.run(lab.team(POSTING), numbers("A")).run_id
    assert lab.wait(lab.do.fork(run, numbers("B", "A"))).output == ["B#2", "A#1"]
    assert lab.wait(lab.do.fork(run, numbers("A", "C", "B"))).output == ["A#1", "C#3", "B#2"]


def test_masking_does_not_make_two_calls_one(lab):
    run = lab.run(lab.team(POSTING), numbers("ann@example.org")).run_id
    [review] = lab.reviews(lab.do.fork(run, numbers("amy@example.org")))
    assert ("example.org" not in review.model_dump_json(), review.earlier_count) == (True, 1)


def test_forks_and_a_rerun_of_a_run_that_never_posted_post_once(lab):
    run = fails_to_post(lab)
    lab.mark("main-hold")
    acting = lab.do.fork(run)
    until(lambda: lab.marks("main-held"))
    others = [lab.do.fork(run), lab.do.rerun(run)]  # side by side, while the first is in the middle of the act
    for other in others:
        lab.until_status(other, "running", "post.0")
    lab.mark("main-go")
    assert ([lab.wait(each).output for each in (acting, *others)], posted(lab)) == ([["A#1"]] * 3, ["A"])
    assert [tool_calls(lab, other, "post.0")[0].replayed.run_id for other in others] == [acting] * 2
    assert f"from task post.0 of run {acting}" in lab.cli("show", run, "post.0").stdout
    rows = lab.sql("SELECT run_id, state FROM retinue.effects WHERE run_id = ANY ($1)", [acting, *others])
    assert set(map(tuple, rows)) == {(run, "declined"), (acting, "done")}  # a replay is no act


def test_another_customer_does_not_get_the_first_ones_voucher(lab):
    calls_once(lab, lambda ask: Call("issue_voucher", euros=10))
    run = lab.run(lab.team(CLERK), {"customer": "ann"}).run_id
    fork = lab.do.fork(run, {"customer": "bob"})
    [review] = lab.reviews(fork)
    assert (review.proposal, review.earlier[0].arguments) == ({"euros": 10}, {"euros": 10})
    lab.do.decide(review.review_id, "approve")
    assert lab.wait(fork).output == "code 2"
    lab.do.fail(run, "clerk")
    assert (lab.wait(lab.do.rerun(run)).output, len(lab.marks("vouchers"))) == ("code 1", 2)


def test_an_equal_call_after_another_read_is_asked_about(lab):
    turns = {1: Call("lookup", key="customer"), 2: Call("issue_voucher", euros=10)}
    lab.model.script = lambda ask: turns.get(ask.turn) or ask.news[0]
    run = lab.run(lab.team(CLERK), "go").run_id
    assert lab.wait(lab.do.rerun(run, refresh=True)).output == "code 1"
    lab.mark("changed")
    assert "read something else" in lab.reviews(lab.do.rerun(run, refresh=True))[0].question


@pytest.mark.parametrize("agent", ["{name: clerk, tools: [send_mail]}", "helper"])
@pytest.mark.parametrize("again", ["a", "A"])
def test_a_call_that_is_repeated_after_revise_is_asked_about(lab, agent, again):
    turns = {1: Call("send_mail", to="a"), 3: Call("send_mail", to=again)}
    lab.model.script = lambda ask: turns.get(ask.turn) or ask.news[0]
    name = "helper" if agent == "helper" else "clerk"
    run = lab.start(lab.team(f"agents: [{agent}]\nsteps: [{{id: s, agent: {name}, review: always}}]"), "go")
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="Shorter.")
    [review] = lab.reviews(run)
    assert (review.kind, review.earlier[0].arguments, lab.marks("mail")) == ("tool", {"to": "a"}, ["a"])
    lab.do.decide(review.review_id, "happened")
    assert (lab.reviews(run)[0].proposal, lab.marks("mail")) == ("sent to a", ["a"])


def test_a_delegation_that_is_repeated_after_revise_is_asked_about(lab):
    def script(ask):
        if ask.instructions == "clerk":
            return Call("post", no="A") if ask.turn == 1 else ask.news[0]
        return Call("delegate", agent="clerk", input=f"try {ask.turn}") if ask.turn in (1, 3) else ask.news[0]

    lab.model.script = script
    team = (
        "coordinator: lead\nagents: [{name: lead, review: always}, {name: clerk, instructions: clerk, tools: [post]}]"
    )
    run = lab.start(lab.team(team), "go")
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="Shorter.")
    assert (lab.reviews(run)[0].earlier[0].task_key, posted(lab)) == ("lead/clerk.0", ["A"])


def test_equal_calls_that_one_task_means_to_make_all_act(lab):
    run = lab.run("one", {"agent": "caller", "input": [{"tool": "send_mail", "to": to} for to in "aab"]})
    assert (run.status, lab.marks("mail")) == ("succeeded", ["a", "a", "b"])


def test_a_mark_stays_until_it_is_answered(lab):
    run = lab.run(lab.team(POSTING), numbers("A")).run_id
    sibling = lab.wait(lab.do.fork(run)).run_id
    lab.do.fail(run, "post.0")
    for _ in range(2):
        assert "marked as wrong" in lab.reviews(lab.do.rerun(run))[0].question
        lab.do.cancel(run)
        lab.wait(run)
    [review] = lab.reviews(lab.do.rerun(sibling))
    lab.do.decide(review.review_id, "approve")
    assert [lab.wait(sibling).output, lab.wait(lab.do.rerun(run)).output] == [["A#2"]] * 2


def test_an_approval_does_not_cover_an_act_that_came_after_the_question(lab):
    run = lab.run(lab.team(POSTING), numbers("A")).run_id
    forks = [lab.do.fork(run, numbers("B", total=total)) for total in (1, 2)]
    first, second = (lab.reviews(fork)[0] for fork in forks)
    lab.do.decide(first.review_id, "approve")
    lab.wait(forks[0])
    lab.do.decide(second.review_id, "approve")
    [again] = lab.reviews(forks[1])
    assert ([call.result for call in again.earlier], posted(lab)) == (["B#2", "A#1"], ["A", "B"])


def test_a_rejected_doubt_leaves_no_act(lab):
    run = lab.run(lab.team(POSTING), numbers("A")).run_id
    fork = lab.do.fork(run, numbers("B"))
    lab.do.decide(lab.reviews(fork)[0].review_id, "reject")
    assert (by_key(lab.wait(fork))["post.0"].status, posted(lab)) == ("failed", ["A"])
    assert lab.reviews(lab.do.fork(run, numbers("C")))[0].earlier_count == 1


@pytest.mark.slow
def test_a_fork_in_another_database_knows_of_its_relatives_acts(lab, new_lab, tmp_path):
    run = fails_to_post(lab)
    fork = lab.wait(lab.do.fork(run)).run_id
    other = new_lab()
    other.start_ready_worker()
    other.do.import_run(lab.do.export(run, tmp_path).path)
    [earlier] = other.reviews(other.do.fork(run, id=f"{run}-there"))[0].earlier
    assert (earlier.run_id, earlier.state, earlier.arguments) == (fork, "erased", None)
    other.do.import_run(lab.do.export(fork, tmp_path).path)
    assert (other.wait(other.do.fork(run, id=f"{run}-again")).output, posted(other)) == (["A#1"], [])


LATE_QUERY = """
    import asyncio
    from pathlib import Path

    from retinue import Task, subagent, tool
    from retinue.storage import queries

    in_time, FIRST_IS_SLOW, HAS_ACTED = queries.effects.possible_repeats, asyncio.Event(), asyncio.Event()

    async def first_one_late(*arguments):
        if not FIRST_IS_SLOW.is_set():
            FIRST_IS_SLOW.set()
            await HAS_ACTED.wait()
        return await in_time(*arguments)

    queries.effects.possible_repeats = first_one_late

    @tool(effect="once")
    async def stamp(letter: str) -> str:
        HAS_ACTED.set()
        return letter

    @subagent
    async def stamper(task: Task, input: dict) -> list[str]:
        first = asyncio.create_task(task.call(stamp, "A"))
        await FIRST_IS_SLOW.wait()
        return [await task.call(stamp, "B"), await first]
"""


@pytest.mark.slow
def test_a_call_that_overtakes_another_is_not_taken_for_its_earlier_try(new_lab):
    lab = new_lab(files={"activities/late.py": LATE_QUERY})
    lab.start_worker()
    run = lab.start(lab.team("agents: [stamper]"))
    until(lambda: lab.do.show(run).ended_at or lab.do.reviews(run))
    assert (lab.do.reviews(run), lab.do.show(run).output) == ([], ["B", "A"])
