"""`retinue wrap` as a command."""

import json
import sys

import pytest
from agents.gateway.clerks import Clerk, Wrapped, program

from retinue.embedded import Stack

ONE = {"prompts": ["Invoices A1 A2."]}


def test_its_streams_and_exit_status_are_the_commands_and_its_environment_is_not_recorded(lab, monkeypatch, tmp_path):
    monkeypatch.setitem(lab.env, "PRIVATE", "walrus")
    line = 'test "${#PRIVATE}" = 6 && cat && echo oops >&2; test -e marks/fixed || exit 7'
    wrapped = Wrapped(lab, ["sh", "-c", line], stdin="given")
    assert (wrapped.start().output(status=7), "oops" in wrapped.stderr) == ("given", True)
    lab.mark("fixed")
    assert (wrapped.start().output(), "sent no request through the gateway" in wrapped.stderr) == ("given", True)
    assert (wrapped.start().output(), "oops" in wrapped.stderr) == ("given", False)
    assert "walrus" not in open(lab.do.export(wrapped.id, tmp_path).path).read()  # noqa: SIM115
    wrapped.stdin = "another job"
    assert (wrapped.start().output(status=2), "other input on its stdin" in wrapped.stderr) == ("", True)
    assert "belongs to a run of sh -c" in lab.cli("wrap", "--id", wrapped.id, "--", "true", status=2).stderr
    assert "only where it was wrapped" in lab.cli("fork", wrapped.id, status=2).stderr
    assert "no program 'nonesuch'" in lab.cli("wrap", "--", "nonesuch", status=2).stderr


def test_a_command_that_failed_goes_on_from_its_record(lab):
    clerk = Clerk(lab)
    wrapped = Wrapped(lab, ["sh", "-c", '"$@" && test -e marks/fixed', "sh", *program("bare")], stdin=ONE)
    wrapped.start().output(status=1)
    lab.mark("fixed")
    assert wrapped.start().output() == "receipt-A1 receipt-A2 came to 4817.25"
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "A2"], [])


def test_it_waits_for_a_person_and_then_gives_the_program_its_input_again(lab):
    Clerk(lab)
    wrapped = Wrapped(lab, program("bare"), "--approve", "pay", "--json", stdin={"prompts": ["Invoices A1."]}).start()
    [review] = wrapped.reviews()
    with (lab.project / f"{wrapped.id}.stdin").open() as stdin:
        second = lab.cli(*wrapped.line, stdin=stdin, status=2)
    assert "Another `retinue wrap` is running" in second.stderr
    lab.do.decide(review.review_id, "approve")
    assert json.loads(wrapped.output())["output"] == "receipt-A1 came to 4817.25"


@pytest.mark.slow
def test_the_same_line_with_a_higher_budget_goes_on(lab):
    Clerk(lab)
    first = Wrapped(lab, program("bare"), "--budget", "100", stdin=ONE).start()
    first.kill_when(lambda: "The run is paused" in first.stderr)
    first.line[first.line.index("100")] = "200k"
    assert first.start().output() == "receipt-A1 receipt-A2 came to 4817.25"


def test_with_no_key_of_its_own_it_forwards_the_programs(lab, monkeypatch):
    Clerk(lab)
    monkeypatch.delitem(lab.env, "OPENAI_API_KEY")
    Wrapped(lab, ["env", "OPENAI_API_KEY=own", *program("bare")], stdin=ONE).start().output()
    assert {ask.headers["authorization"] for ask in lab.model.asks} == {"Bearer own"}


LOCAL_AGENT = """
import json, os, sys, time
from openai import OpenAI
schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = [{"type": "function", "function": {"name": "weather", "description": "The weather.", "parameters": schema}}]
history = [{"role": "user", "content": "Use the weather tool. How many degrees is it in Oslo?"}]
while True:
    reply = OpenAI().chat.completions.create(model="local", messages=history, tools=tools, temperature=0)
    history.append(message := reply.choices[0].message)
    if not message.tool_calls:
        break
    print("called", file=open("calls", "a"))
    history.append({"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "It is 17 degrees."})
while not os.path.exists("go"):
    open("answered", "w").close()
    time.sleep(0.05)
print(message.content)
"""


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_with_no_project_and_no_key_an_agent_on_the_local_model_survives_a_kill(new_lab, tmp_path):
    lab = new_lab()
    lab.project = tmp_path / "anywhere"
    lab.project.mkdir()
    ours = ("RETINUE_DATABASE", "RETINUE_TASK", "RETINUE_MODEL", "TEMPORAL_ADDRESS", "OPENAI_", "ANTHROPIC_")
    lab.env = {name: value for name, value in lab.env.items() if not name.startswith(ours)}
    lab.env["XDG_DATA_HOME"] = str(tmp_path / "data")
    try:
        wrapped = Wrapped(lab, [sys.executable, "-c", LOCAL_AGENT]).start()
        wrapped.kill_when((lab.project / "answered").exists)
        (lab.project / "go").touch()
        assert ("17" in wrapped.start().output(), (lab.project / "calls").read_text()) == (True, "called\n")
        assert "weather" in lab.cli("why", wrapped.id, "17").stdout
        assert not (lab.project / ".retinue").exists()
    finally:
        Stack(tmp_path / "data/retinue/.retinue").down()
