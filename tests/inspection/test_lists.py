"""`runs`, `tasks`, `diff` and `stats`."""

from datetime import timedelta

import pytest

from retinue import RetinueError
from retinue.inspection import listing
from retinue.testing import Call, Reply

JUDGE = """
agents: [{name: judge, instructions: Judge., tools: [lookup], max_retries: 1, backoff: {initial: 10ms}}, same]
steps:
  - {id: judge, agent: judge, for_each: "${{ input.posts }}", on_failure: continue}
  - {id: sum, agent: same, input: "${{ steps.judge }}"}
"""


def judging(ask):
    if ask.prompt == "down":
        return Reply(503)
    return Call("lookup", key=ask.prompt) if ask.turn == 1 else f"{ask.instructions[:6]} {ask.news[0]}"


@pytest.fixture
def team(lab):
    lab.model.script = judging
    return lab.team(JUDGE)


def keys(found):
    return [task.key for task in found]


def test_a_complaint_leads_to_the_task_that_judged_the_post(lab, team, monkeypatch):
    monkeypatch.setattr(listing, "_BATCH", 2)
    old = lab.run(team, {"posts": ["Cheap WATCHES", "hello", "down", "便宜手表"]})
    new = lab.run(team, {"posts": ["watch 100%", "watch_out"]})
    [found] = lab.json("tasks", "--team", team, "--agent", "judge", "--text", "cheap watch")
    assert (found["run_id"], found["key"], found["excerpt"]) == (old.run_id, "judge.0", "Cheap WATCHES")
    assert keys(lab.do.tasks(old.run_id, text="手表")) == ["judge.3", "sum"]
    assert (
        keys(lab.do.tasks(team=team, status="failed,timed_out"))
        == keys(lab.do.tasks(team=team, text="503"))
        == ["judge.2"]
    )
    assert keys(lab.do.tasks(team=team, text="h_o", agent="judge")) == ["judge.1"]
    assert keys(lab.do.tasks(team=team, since=new.created_at)) == ["sum", "judge.1", "judge.0"]
    pages = [lab.do.tasks(team=team, agent="judge", text="watch", limit=2, offset=at) for at in (0, 2, 4)]
    assert [keys(page) for page in pages] == [["judge.1", "judge.0"], ["judge.0"], []]

    def runs(**filters):
        return [run.run_id for run in lab.do.runs(team=team, **filters)]

    assert runs() == runs(agent="judge", status="succeeded", since="1h") == [new.run_id, old.run_id]
    assert runs(text="hello") == runs(until=new.created_at) == runs(offset=1) == runs(text=old.run_id) == [old.run_id]
    assert runs(text="watch", offset=1) == [old.run_id]
    assert runs(agent="other") == runs(status="open") == runs(until=timedelta(days=1)) == runs(text="\0") == []
    assert "--offset 1" in lab.cli("runs", "--team", team, "--limit", 1).stderr
    assert lab.json("show", old.trace_id)["run_id"] == old.run_id


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("runs", {"status": "faild"}, "Did you mean 'failed'"),
        ("runs", {"since": "yesterday"}, "not a time"),
        ("stats", {"since": "99999999999d"}, "not a time"),
        ("stats", {"since": "1h", "until": "2h"}, "Swap"),
        ("tasks", {"limit": -1}, "from 0 up"),
        ("tasks", {"run": "nope"}, "no run 'nope'"),
    ],
)
def test_bad_filters_are_refused(lab, method, given, message):
    with pytest.raises(RetinueError, match=message):
        getattr(lab.do, method)(**given)


def test_children_come_a_level_and_a_page_at_a_time(lab):
    run = lab.run("one", {"agent": "caller", "input": [{"delegate": "work", "inputs": ["a", "bad", "c"]}]}).run_id
    top = lab.do.children(run)
    assert (top.total, keys(top.tasks), top.tasks[0].children, len(top.tasks[0].attempts)) == (1, ["caller"], 3, 2)
    page = lab.do.children(run, "caller", limit=1, offset=2)
    assert (page.total, keys(page.tasks)) == (3, ["caller/work.2"])
    failed = lab.do.children(run, "caller", status="failed")
    assert (failed.total, keys(failed.tasks)) == (1, ["caller/work.1"])
    child = lab.do.task(run, "caller/work.0")
    assert (child.ancestors, child.reason) == (["caller"], "it is their job")
    assert [(call.result, call.error) for call in lab.do.task(run, "caller").calls][:2] == [
        ("A", None), (None, "ValueError: bad went wrong"),
    ]  # fmt: skip
    with pytest.raises(RetinueError, match="Did you mean 'caller'"):
        lab.do.task(run, "calle")


def changes(task):
    return [(one.what, one.where, one.a, one.b) for one in task.differences]


def test_diff(lab, team):
    run = lab.run(team, {"posts": ["a", "b"]}).run_id
    assert (lab.do.diff(run, run).first, lab.do.diff(run, run, all=True).same) == (None, 3)

    inserted = lab.do.diff(run, lab.wait(lab.do.fork(run, {"posts": ["new", "a", "b"]})).run_id)
    assert (inserted.first, inserted.same, keys(inserted.tasks), inserted.tasks[0].a) == (
        "judge.0",
        2,
        ["judge.0", "sum"],
        None,
    )
    assert changes(inserted)[0] == ("input", "posts[0]", None, "new")

    reworded = lab.do.diff(run, lab.wait(lab.do.fork(run, instructions={"judge": "Weigh."})).run_id, limit=1)
    assert (reworded.differing, changes(reworded.tasks[0])) == (3, [
        ("definition", "instructions", "Judge.", "Weigh."), ("output", "", "Judge. value of a", "Weigh. value of a"),
    ])  # fmt: skip

    lab.mark("changed")
    later = lab.run(team, {"posts": ["a", "b"]}).run_id
    assert changes(lab.do.diff(run, later).tasks[0])[0] == ("calls", "lookup.result", "value of a", "value of a (new)")
    assert "+ value of a (new)" in lab.cli("diff", run, later).stdout


def test_runs_first_part_at_the_child_and_not_at_its_parent(lab):
    given = {"agent": "caller", "input": [{"delegate": "work", "inputs": ["a", "bad"]}]}
    before = lab.run("one", given).run_id
    lab.mark("fixed")
    found = lab.do.diff(before, lab.run("one", given).run_id)
    assert (found.first, keys(found.tasks)) == ("caller/work.1", ["caller", "caller/work.1"])
    assert [one.what for one in found.tasks[1].differences] == ["status", "output", "error"]


def test_stats(lab, team):
    run = lab.run(team, {"posts": ["a", "missing", "down", "b"]})
    fork = lab.wait(lab.do.fork(run.run_id, {"posts": ["a"]}, instructions={"judge": "Weigh."}))
    lab.wait(lab.do.fork(fork.run_id))  # all of it is reused
    stats = lab.do.stats(team=team)
    [whole], [judge, _], [tool], [model] = stats.teams, stats.agents, stats.tools, stats.models
    assert (whole.count, whole.failed, whole.retried) == (3, 0, 1)
    assert (judge.count, judge.failure_rate, judge.retry_rate, judge.causes) == (
        5,
        0.2,
        0.2,
        {"ModelUnavailableError": 2},
    )
    assert (tool.name, tool.count, tool.causes) == ("lookup", 4, {"FileNotFoundError": 1})
    assert (model.count, model.failed, model.retried, model.causes) == (10, 2, 1, {"HTTP 503": 2})
    assert whole.usage == judge.usage == model.usage and model.usage.total_tokens == lab.model.tokens
    assert [(row.count, row.failed) for row in stats.versions if row.name == "judge"] == [(4, 1), (1, 0)]
    assert [sum(getattr(period, name) for period in stats.series) for name in ("runs", "tasks", "retries")] == [3, 7, 1]
    assert all(bool(period.p95_seconds) == bool(period.runs) for period in stats.series)

    took = sorted(
        (task.attempts[0].ended_at - task.attempts[0].started_at).total_seconds()
        for task in (*run.tasks, *fork.tasks)
        if (task.agent, task.status) == ("judge", "succeeded")
    )
    assert judge.p50_seconds == pytest.approx((took[1] + took[2]) / 2, abs=0.002)
    assert 2 * judge.p95_seconds <= judge.suggested_timeout <= 2 * judge.p95_seconds + 1
    assert lab.do.stats(team=team, agent="same").models == lab.do.stats(team=team, until="1d").teams == []
    assert "HTTP 503 2" in lab.cli("stats", "--team", team).stdout

    lab.do.fail(run.run_id, "judge.0")  # after its execution was tallied
    after = lab.do.stats(team=team)
    assert (after.agents[0].failed, after.agents[0].causes["marked_wrong"], after.models) == (2, 1, stats.models)
