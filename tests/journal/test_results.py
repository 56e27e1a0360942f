"""A tool that returned is never said to have raised, whatever it returned."""

import json

import pytest
from lab import attempts, by_key, until

from retinue.testing import Call, Say

PLAIN = {
    "int64": 7,
    "arrays": {"1": [[1, 2]], "ok": True, "f": 0.5},
    "dates": ["2030-01-02T03:04:05.000000000"],
    "containers": [[3], [0, 1], {"a": "0.10"}, ["k"], [1]],
    "bytes": "_wA=",
    "object": ["<object object>", "<Response [200]>"],
    "nul": {"a\0": "\0"},
}
FOR_MODELS = PLAIN | {"nan": [None, None], "text": "a\ufffdb", "keys": {"a\ufffd\ufffd\ufffdb": ["\ufffd"]}}
UNUSABLE = {"circle": "Circular", "digits": "digits", "large": "32 MiB"}
AGENTS = ["{name: a, tools: [odd, odd_read]}", "graceful"]


def end(lab, run):
    """Waits for the end of a run that must open no review."""
    until(lambda: lab.do.reviews(run) or lab.do.show(run).ended_at)
    assert [review.question for review in lab.do.reviews(run)] == []
    return lab.wait(run)


def steps(lab, tool, kinds):
    step = {"id": "s", "tool": tool, "for_each": "${{ input }}", "key": "${{ item }}", "on_failure": "continue"}
    run = end(lab, lab.start(lab.team(json.dumps({"steps": [step | {"input": {"kind": "${{ item }}"}}]})), list(kinds)))
    return run, {kind: by_key(run)[f"s.{kind}"] for kind in kinds}


def told(lab, agent, calls):
    """What a model that makes these calls is told."""
    lab.model.script = lambda ask: calls if ask.turn == 1 else "done"
    team = lab.team(f"agents: [{agent}, work]\nsteps: [{{id: a, agent: {agent.replace('{name: ', '').split(',')[0]}}}]")
    run = end(lab, lab.start(team))
    assert (run.output, attempts(run.tasks[0])) == ("done", ["succeeded"]), run.error
    return lab.model.asks[-1].news


@pytest.mark.parametrize("agent", AGENTS)
def test_a_model_gets_the_plain_form(lab, agent):
    calls = [Call("odd", kind=kind) for kind in (*FOR_MODELS, "error", "wrapped")]
    *results, error, wrapped, content = told(lab, agent, calls)
    for result, plain in zip(results, FOR_MODELS.values(), strict=True):
        assert (result if isinstance(plain, str) else json.loads(result)) == plain
    assert ("bad \ufffd name" in error, json.loads(wrapped), content) == (True, {"a": 7}, "b\ufffd")


def test_a_step_gets_the_plain_form(lab):
    run, tasks = steps(lab, "odd", [*PLAIN, "nan", "text", "keys", "error"])
    assert run.output[: len(PLAIN)] == list(PLAIN.values())
    assert [kind for kind, task in tasks.items() if task.status != "succeeded"] == ["error"]
    assert lab.json("show", run.run_id)["status"] == "succeeded"
    assert lab.do.verify(run.run_id).problems == []


@pytest.mark.parametrize("agent", AGENTS)
def test_a_model_may_itself_write_text_that_is_not_unicode(lab, agent):
    assert told(lab, agent, [Say("cut \ud83d"), Call("odd", kind="int64")]) == ["7"]


def test_a_python_subagent_gets_the_plain_form(lab):
    assert end(lab, lab.start(lab.team("agents: [odd_child]"), "arrays")).output == PLAIN["arrays"]


def test_text_that_is_not_unicode_reaches_a_model_from_a_step_or_a_child(lab):
    lab.model.script = lambda ask: Call("delegate", agent="odd_child", input="text") if ask.turn == 1 else ask.news[0]
    team = """
        agents: [{name: a, delegates: [odd_child]}, odd_child]
        steps:
          - {id: got, tool: odd, input: {kind: text}}
          - {id: a, agent: a, prompt: "${{ steps.got }}"}
    """
    assert end(lab, lab.start(lab.team(team))).output == lab.model.asks[0].prompt == "a\ufffdb"


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.slow
def test_a_model_is_told_that_a_tool_acted_whose_result_has_no_plain_form(lab, agent):
    *acted, read = told(lab, agent, [*(Call("odd", kind=kind) for kind in UNUSABLE), Call("odd_read", kind="circle")])
    for result, cause in zip(acted, UNUSABLE.values(), strict=True):
        assert "odd has taken effect" in result and cause in result
    assert "cannot be passed as JSON" in read and "taken effect" not in read
    assert sorted(lab.marks("odd")) == sorted(UNUSABLE)


@pytest.mark.slow
def test_a_step_whose_result_has_no_plain_form_fails_and_does_not_act_again(lab):
    run, tasks = steps(lab, "odd", UNUSABLE)
    for kind, task in tasks.items():
        assert "odd has taken effect" in task.error and UNUSABLE[kind] in task.error
        assert attempts(task) == ["failed"]
    assert lab.do.verify(run.run_id).problems == []
    again = end(lab, lab.do.fork(run.run_id))
    assert all("odd has taken effect" in task.error for task in again.tasks)
    assert sorted(lab.marks("odd")) == sorted(UNUSABLE)


def test_a_tool_that_can_be_called_again_passes_no_repr_on(lab):
    assert "cannot be passed as JSON" in steps(lab, "odd_read", ["object"])[1]["object"].error


def test_a_caller_that_tries_again_after_such_an_error_does_not_act_again(lab):
    run = end(lab, lab.start(lab.team("agents: [insists]"), "circle"))
    assert "odd has taken effect" in run.error
    assert lab.marks("odd") == ["circle"]


def test_a_return_type_that_pydantic_does_not_know_gives_the_plain_form(lab):
    assert end(lab, lab.start(lab.team("steps: [{id: s, tool: annotated, input: {}}]"))).output == [1]


def test_a_result_of_another_type_than_the_annotated_fails_and_does_not_act_again(lab):
    [task] = end(lab, lab.start(lab.team("steps: [{id: s, tool: mistyped, input: {}}]"))).tasks
    assert "mistyped returned" in task.error and "valid integer" in task.error
    assert (attempts(task), lab.marks("odd")) == (["failed"], ["mistyped"])


@pytest.mark.parametrize("printed", ["not JSON", "[]"])
def test_a_command_that_exits_well_with_the_wrong_output_has_acted(lab, printed):
    command = ["sh", "-c", f"mkdir -p marks; echo x >> marks/command; echo '{printed}'"]
    team = lab.team(json.dumps({"agents": [{"name": "c", "command": command, "output": {"type": "object"}}]}))
    run = end(lab, lab.start(team, "go"))
    assert ("c has taken effect" in run.error, lab.marks("command")) == (True, ["x"])
