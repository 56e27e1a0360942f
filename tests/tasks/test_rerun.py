"""Rerun and fork: only what must run does."""

import pytest
from lab import by_key, until

from retinue import RetinueError
from retinue.testing import Call, Reply

TEAM = """
agents:
  - {name: part, instructions: "%s", tools: [lookup]}
  - {name: editor}
steps:
  - {id: parts, agent: part, for_each: "${{ input }}"}
  - {id: summary, agent: editor, prompt: "sum ${{ steps.parts }}"}
"""


@pytest.fixture
def team(lab):
    lab.model.script = lambda ask: ask.prompt.upper() + ask.instructions
    return lab.team(TEAM % "")


def asked(lab):
    """The prompts since it was last called."""
    prompts = sorted(ask.prompt[:3] for ask in lab.model.asks)
    lab.model.asks.clear()
    return prompts


@pytest.mark.parametrize("how", ["rerun", "plain start", "history deleted"])
def test_only_the_failed_task_and_the_summary_run_again(lab, team, how):
    lab.model.script = lambda ask: Reply(400) if ask.prompt == "c" else ask.prompt
    run = lab.run(team, list("abcde")).run_id
    assert asked(lab) == list("abcde")
    lab.history(run)
    lab.model.script = lambda ask: ask.prompt
    if how == "history deleted":
        lab.temporal("workflow", "delete", "-w", run)
        until(lambda: "not found" in lab.temporal("workflow", "describe", "-w", run, check=False))
    if how == "plain start":
        lab.start_plain(team, list("abcde"), run)
        until(lambda: lab.do.show(run).revision == 2)
    else:
        lab.cli("rerun", run)
    ended = lab.wait(run)
    assert (ended.output, asked(lab)) == ('sum ["a", "b", "c", "d", "e"]', ["c", "sum"])
    assert [task.reused for task in ended.tasks] == [True, True, False, True, True, False]


def test_a_failed_task_keeps_its_finished_calls(lab, team):
    lab.model.script = lambda ask: Call("lookup", key="k") if ask.turn == 1 else Reply(400)
    run = lab.run(team, ["a"]).run_id
    lab.model.asks.clear()
    lab.model.script = lambda ask: "fine"
    assert lab.wait(lab.do.rerun(run)).output == "fine"
    assert ([ask.turn for ask in lab.model.asks], lab.marks("lookup")) == ([2, 1], ["k"])


def test_a_task_marked_as_wrong_is_done_afresh(lab, team):
    run = lab.run(team, ["a", "b"]).run_id
    asked(lab)
    lab.cli("fail", run, "parts.1", "--reason", "misread")
    lab.wait(lab.do.rerun(run))
    assert asked(lab) == ["b"]  # its answer is the same, so the summary holds


def test_a_rerun_takes_the_frozen_team_unless_told_otherwise(lab, team):
    run = lab.run(team, ["a"]).run_id
    asked(lab)
    lab.team(TEAM % "!", team)
    assert (lab.wait(lab.do.rerun(run)).output, asked(lab)) == ('SUM ["A"]', [])
    assert (lab.wait(lab.do.rerun(run, latest=True)).output, asked(lab)) == ('SUM ["A!"]', ["a", "sum"])


def test_another_input_under_a_used_id_is_refused(lab, team):
    run = lab.run(team, ["a"]).run_id
    with pytest.raises(RetinueError, match=f"retinue fork {run}"):
        lab.start(team, ["b"], id=run)
    lab.history(run)
    lab.start_plain(team, ["b"], run)
    assert "retinue fork" in str(lab.history(run).events[-1])
    assert lab.do.show(run).output == 'SUM ["A"]'


@pytest.mark.slow
def test_a_fork_that_changes_or_inserts_one_item_of_100(lab, team):
    items = [f"i{number:02}" for number in range(100)]
    source = lab.run(team, items)
    asked(lab)
    for changed in (["new", *items], [*items[:50], "new", *items[51:]]):
        forecast = lab.do.forecast(source.run_id, changed)
        assert (forecast.to_run, len(forecast.reused)) == ([f"parts.{changed.index('new')}"], len(changed) - 1)
        fork = lab.wait(lab.do.fork(source.run_id, changed))
        assert asked(lab) == ["new", "sum"]
    first = fork.tasks[0]
    assert (first.reused_from, first.usage.total_tokens) == (source.tasks[0].task_id, 0)
    assert (fork.forked_from, lab.do.show(source.run_id).tasks) == (source.run_id, source.tasks)


def test_a_fork_changes_a_model_a_prompt_or_an_output(lab, team):
    run = lab.run(team, ["a", "b"]).run_id
    asked(lab)
    lab.json("fork", run, "--model", "editor=openai-chat:other")
    assert ([ask.model for ask in lab.model.asks], asked(lab)) == (["other"], ["sum"])
    assert lab.json("fork", run, "--instructions", "editor=?")["output"] == 'SUM ["A", "B"]?'
    assert lab.json("fork", run, "--output", "parts.0=mine")["output"] == 'SUM ["MINE", "B"]'
    assert "Would reuse 3 tasks" in lab.cli("fork", run, "--dry-run").stdout
    assert asked(lab) == ["sum", "sum"]
    assert "Did you mean 'parts.0'?" in lab.cli("fork", run, "--output", "part.0=x", status=2).stderr


def test_outside_reads_count_as_unchanged_until_a_refresh(lab):
    run = lab.run("one", {"agent": "caller", "input": [{"tool": "lookup", "key": "k"}]}).run_id
    lab.mark("changed")
    assert lab.wait(lab.do.rerun(run)).output == ["value of k"]
    assert lab.wait(lab.do.rerun(run, refresh=True)).output == ["value of k (new)"]


def test_a_changed_artifact_reruns_its_readers_and_a_reused_task_republishes(lab):
    team = lab.team("""
        agents: [caller]
        steps:
          - {id: writes, agent: caller, input: [{write: out, content: kept}, {delegate: work, inputs: [a]}]}
          - {id: reads, agent: caller, input: [{read: given}]}
    """)
    run = lab.run(team, files={"given": b"1"}).run_id
    fork = lab.wait(lab.do.fork(run, files={"given": b"2"}))
    assert {key: task.reused for key, task in by_key(fork).items()} == {
        "writes": True, "writes/work.0": True, "reads": False,
    }  # fmt: skip
    assert (fork.output, lab.do.artifact(fork.run_id, "out"), lab.marks("work")) == ([[ord("2")]], b"kept", ["a"])


def test_a_wrong_child_is_redone_and_its_siblings_are_not(lab):
    run = lab.run("one", {"agent": "caller", "input": [{"delegate": "work", "inputs": ["a", "b"]}]}).run_id
    lab.do.fail(run, "caller/work.1")
    assert (lab.wait(lab.do.rerun(run)).output, sorted(lab.marks("work"))) == ([["A", "B"]], ["a", "b", "b"])
