"""Subagents that hand work to others."""

from lab import Hold, attempts, by_key

from retinue.testing import Call, Reply

TEAM = """
coordinator: lead
concurrency: 1
agents:
  - {name: lead, instructions: lead}
  - {name: middle, instructions: middle, description: Splits work., delegates: [leaf]}
  - {name: leaf, instructions: leaf}
"""


def three_levels(ask):
    if ask.instructions == "leaf":
        return ask.prompt.upper()
    if ask.turn > 1:
        return "+".join(ask.news)
    if ask.instructions == "lead":
        return Call("delegate", agent="middle", input="split", call_reason="too much for one")
    return [Call("delegate", agent="leaf", input=part) for part in "ab"]


def test_three_levels_finish_on_one_slot_across_a_kill(new_lab):
    lab, hold = new_lab(), Hold()
    lab.model.script = lambda ask: hold() if len(lab.model.asks) == 4 else three_levels(ask)
    worker = lab.start_worker("--slots", "1")
    run = lab.start(lab.team(TEAM), "go")
    hold.wait()
    worker.kill()
    lab.start_worker("--slots", "1")
    assert lab.wait(run).output == "A+B"
    # Only the call that was in flight is made twice.
    assert [(ask.prompt, ask.turn) for ask in lab.model.asks] == [
        ("go", 1), ("split", 1), ("a", 1), ("b", 1), ("b", 1), ("split", 2), ("go", 2),
    ]  # fmt: skip
    tree = [line.split("succeeded")[0].rstrip() for line in lab.cli("show", run).stdout.splitlines()[2:6]]
    assert tree == ["└─ lead", "   └─ middle.0", "      ├─ leaf.0", "      └─ leaf.1"]
    assert lab.events(run, "task_created")[1].reasoning == "too much for one"


def test_a_child_has_its_own_retries_and_its_failure_is_a_result(lab):
    lab.model.script = lambda ask: Reply(500) if ask.prompt == "b" else three_levels(ask)
    run = lab.run(lab.team(TEAM.replace("instructions: leaf", "instructions: leaf, max_retries: 1")), "go")
    assert run.output.startswith("A+")
    assert "task lead/middle.0/leaf.1 failed" in run.output
    assert attempts(by_key(run)["lead/middle.0/leaf.1"]) == ["failed", "failed"]


def test_the_model_is_told_of_the_limits(lab):
    lab.model.script = three_levels
    assert "max_depth (1)" in lab.run(lab.team(TEAM + "delegation: {max_depth: 1}"), "go").output
    few = lab.run(lab.team(TEAM + "delegation: {max_tasks: 2}"), "go")
    assert (few.output[:2], "max_tasks (2)" in few.output, len(few.tasks)) == ("A+", True, 3)


def test_an_agent_may_delegate_only_to_its_delegates(lab):
    lab.model.script = lambda ask: Call("delegate", agent="work", input="x") if ask.turn == 1 else ask.news[0]
    run = lab.run(lab.team("agents: [{name: a, delegates: [same]}]"), "go")
    assert ("Known: same" in run.output, lab.marks("work")) == (True, [])


def test_a_function_delegates(lab):
    calls = [{"delegate": "work", "inputs": ["a", "bad", "a"]}, {"delegate": "work", "inputs": ["z"]}]
    run = lab.run("one", {"agent": "caller", "input": calls})
    assert run.output == [["A", "failed: ValueError: bad went wrong", "A"], ["Z"]]
    assert len(lab.marks("work")) == 4
