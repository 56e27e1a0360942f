"""`explain` and `show RUN KEY`."""

import re
import shlex

import pytest
from lab import ROOT, Hold, until

from retinue.testing import Answer, Call, Reply

GUIDE = (ROOT / "docs/accountability.md").read_text()
SOLO = """
agents: [{name: solo, instructions: Be brief., tools: [lookup, block], backoff: {initial: 10ms}%s}]
steps:
  - {id: first, agent: solo, prompt: go}
  - {id: second, agent: solo, prompt: "${{ steps.first }}"}
"""


def test_the_guide_finds_the_wrong_pages_of_a_pdf(lab, annual_pdf):
    def script(ask):
        if "41.2" in ask.prompt:
            return "2023: 48.6 million. 2022: 41.2 million."
        if ask.instructions.startswith("List"):
            return Answer("2023: 48.6 million. 2022: not stated.", "These pages give only 2023.", 0.9)
        return Answer("Revenue was 48.6 million in 2023. For 2022 it is not stated.", "From the figures given.")

    lab.model.script = script
    lab.team(re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1], "revenue")
    (lab.project / "annual.pdf").write_bytes(annual_pdf)
    session = "".join(re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL))
    steps = re.findall(r"(?m)^\$ retinue (.*)\n((?:(?!\$ ).*\n)*)", session)
    assert [command.split()[0] for command, _ in steps] == ["run", "why", "show", "why", "explain", "fork", "diff"]

    def steady(text):
        return re.sub(r"[\d.]+s\b|\d+ tokens|version \w+|\s+", "", text)

    for command, expected in steps:
        asked = len(lab.model.asks)
        printed = lab.cli(*shlex.split(command)).stdout
        assert steady(printed) == steady(expected), printed
        assert command.startswith(("run", "fork")) or len(lab.model.asks) == asked


def test_the_first_cause_is_told_from_its_consequences(lab):
    calls = [{"delegate": "caller", "inputs": [[{"tool": "lookup", "key": "missing"}]]}]
    team = """
    concurrency: 1
    agents: [work, caller]
    steps:
      - {id: got_over, agent: work, input: bad, on_failure: continue}
      - {id: parent, agent: caller, input: "${{ input.calls }}", after: [got_over]}
      - {id: each, agent: work, for_each: [bad2, x, y], after: [parent]}
    """
    run = lab.run(lab.team(team), {"calls": calls}).run_id
    answer = lab.do.explain(run)
    assert (answer.cause.task_key, answer.cause.topic, answer.consequences) == ("each.0", "code", ["each.1", "each.2"])
    assert "bad2 went wrong" in answer.cause.detail and "subagents.py" in answer.cause.detail
    assert "src/retinue" not in answer.cause.detail
    [other] = answer.findings  # not once more for its calls, and again for its attempts
    assert other.message.startswith("parent/caller.0 failed after 3 attempts. The tool lookup failed.")

    lab.mark("fixed")
    lab.cli(*shlex.split(answer.cause.commands[-1])[1:])
    assert lab.do.explain(run).summary == "The run succeeded, but parent/caller.0 did not."


def test_a_provider_that_keeps_failing(lab):
    lab.model.script = lambda ask: Call("lookup", key="a", call_reason="to know") if ask.turn == 1 else Reply(500)
    run = lab.run(lab.team(SOLO % ", max_retries: 1")).run_id
    answer = lab.json("explain", run)
    assert (answer["cause"]["topic"], answer["cause"]["task_key"]) == ("model", "first")
    assert f"retinue rerun {run} --model solo=MODEL" in answer["cause"]["commands"]
    assert ("after 2 attempts" in answer["cause"]["message"], answer["findings"]) == (True, [])

    task = lab.do.task(run, "first")
    assert (task.instructions.splitlines()[0], task.input, task.tools) == ("Be brief.", "go", ["lookup", "block"])
    assert [(call.attempt, call.kind, bool(call.error)) for call in task.calls] == [
        (1, "model", False), (1, "tool", False), (1, "model", True), (2, "model", True),
    ]  # fmt: skip
    assert [message.role for message in task.calls[0].messages] == ["instructions", "user", "call"]
    assert (task.calls[1].reasoning, task.calls[1].result) == ("to know", "value of a")
    shown = lab.cli("show", task.task_id).stdout
    assert re.search(r"(?s)Attempt 1  failed.*because +to know.*value of a.*Attempt 2  failed.*500", shown)

    lab.model.script = lambda ask: "fine"
    lab.wait(lab.do.rerun(run))
    again = lab.do.task(run, "first")
    assert [(call.attempt, call.kind) for call in again.calls] == [(0, "model"), (0, "tool"), (1, "model")]
    assert again.calls[2].messages[-2].content == "value of a"
    assert (again.revision, lab.do.task(task.task_id).revision) == (2, 1)


@pytest.mark.slow
def test_retries_are_reported_if_a_task_got_over_the_error(lab):
    seen = []

    def script(ask):
        seen.append(ask.prompt)
        fails = ask.prompt == "never" or seen.count(ask.prompt) == 1
        return Reply(500, {"error": {"message": f"request {len(seen)}"}}) if fails else "fine"

    lab.model.script = script
    team = lab.team("""
    agents: [{name: a, max_retries: 1, backoff: {initial: 10ms}}]
    steps: [{id: each, agent: a, for_each: "${{ input }}", prompt: "${{ item }}"}]
    """)
    assert lab.do.explain(lab.run(team, ["never", "never"]).run_id).findings == []
    [found] = lab.do.explain(lab.run(team, ["never", "later"]).run_id).findings
    assert re.fullmatch(r"An attempt failed and was retried 2 times, .* The model \S+ had failed.", found.message)


def test_a_bug_of_the_team_is_the_cause(lab):
    cause = lab.do.explain(lab.run("buggy").run_id).cause
    assert (cause.topic, cause.task_key) == ("code", None)
    assert "IndexError" in cause.detail and "teams.py" in cause.detail


def test_an_unsure_answer_and_a_failed_tool_are_doubts(lab):
    lab.model.script = lambda ask: Call("lookup", key="missing") if ask.turn == 1 else Answer("?", "No data.", 0.2)
    answer = lab.do.explain(lab.run(lab.team(SOLO % "")).run_id)
    assert (answer.cause, [found.topic for found in answer.findings]) == (None, ["input", "tool", "output"])
    assert "2 times, first in first" in answer.findings[1].message


@pytest.mark.slow
def test_an_empty_value_is_noticed_under_a_key(new_lab):
    lab = new_lab(env={"RETINUE_KEY": "k" * 32})
    lab.start_ready_worker()
    lab.model.script = lambda ask: Reply(400)
    team = lab.team("agents: [{name: a, max_retries: 0}]\nsteps: [{id: ask, agent: a, input: '${{ input.rows }}'}]")
    findings = lab.do.explain(lab.run(team, {"rows": []}).run_id).findings
    assert "The input of ask is empty." in [found.message for found in findings]


def waits(lab, run):
    return {found.topic: found for found in lab.do.explain(run).waiting}


def test_each_wait_comes_with_the_command_that_ends_it(lab):
    lab.model.script = lambda ask: "fine"
    run = lab.start(lab.team(SOLO % ", review: always"), budget=10)
    budget = until(lambda: waits(lab, run).get("budget"))
    assert budget.commands == [f"retinue resume {run} --budget AMOUNT"]
    lab.do.resume(run, budget=10**6)
    review = until(lambda: waits(lab, run).get("review"))
    lab.cli(*shlex.split(review.commands[1])[1:])
    until(lambda: (found := waits(lab, run).get("review")) and found.task_key == "second")
    lab.do.pause(run, reason="lunch")
    assert waits(lab, run)["pause"].detail == "lunch"
    lab.do.cancel(run, reason="enough")
    answer = lab.do.explain(run)
    assert (answer.waiting, answer.cause.topic, answer.consequences) == ([], "person", ["second"])


def test_a_call_in_flight_is_shown(lab):
    lab.model.script = lambda ask: Call("block", until="free", call_reason="to wait") if ask.turn == 1 else "fine"
    run = lab.start(lab.team(SOLO % ""))
    lab.until_status(run, "running", "first")
    [call] = until(lambda: [call for call in lab.do.task(run, "first").calls if call.ended_at is None])
    assert (call.name, call.arguments, call.reasoning) == ("block", {"until": "free"}, "to wait")
    assert waits(lab, run)["work"].task_key == "first"
    lab.mark("free")
    lab.wait(run)
    assert all(call.ended_at for call in lab.do.task(run, "first").calls)


def test_a_command_shows_its_stderr_as_text(lab):
    team = r"""agents: [{name: sh, command: [sh, -c, "printf 'oh \e[2J no' >&2; exit 3"], effect: read}]"""
    run = lab.run(lab.team(team)).run_id
    assert lab.do.task(run, "sh").calls[0].stderr == "oh \x1b[2J no"
    assert lab.do.explain(run).cause.topic == "tool"
    for printed in (lab.cli("show", run, "sh").stdout, lab.cli("explain", run).stdout):
        assert r"oh \x1b[2J no" in printed and "\x1b" not in printed


def test_no_worker_and_then_a_limit(new_lab):
    lab = new_lab(files={"retinue.yaml": "models: {'openai-chat:scripted': {concurrent: 1}}"})
    hold = Hold()
    lab.model.script = lambda ask: hold() or "fine"
    run = lab.start(lab.team("agents: [{name: a}]\nsteps: [{id: each, agent: a, for_each: [1, 2]}]"))
    assert list(waits(lab, run)) == ["worker"]
    lab.start_worker()
    hold.wait()
    found = until(lambda: (found := waits(lab, run)) and "limit" in found and found)
    assert {found["limit"].task_key, found["work"].task_key} == {"each.0", "each.1"}
    hold.release()


@pytest.mark.slow
def test_a_command_that_fails_is_not_called_a_tool(lab):
    team = lab.team("agents: [{name: a, command: [sh, -c, 'exit 3'], effect: read, max_retries: 0}]")
    assert "Its command failed" in lab.do.explain(lab.run(team).run_id).cause.message
