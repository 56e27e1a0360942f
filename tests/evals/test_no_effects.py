"""In an eval no tool acts, whatever the kind of subagent."""

import json
import os
import sys

import pytest
from evals.moderating import NEW, OTHER, counts, evaluate
from lab import Hold, until
from workdirs.coding import added, bash, coder, edit, folder, plays

from retinue.testing import Call, Say

REFUNDS = """
agents: [{name: clerk, tools: [pay, lookup, send_mail, upsert, ask_person]}]
steps: [{id: refund, agent: clerk, for_each: "${{ input }}", prompt: "${{ item }}"}]
"""


def paying(ask):
    """The new model pays as the old one did, except for the claim of 20."""
    amount = 25 if (ask.model, ask.prompt) == ("gpt-4o", "20") else int(ask.prompt)
    return Call("pay", amount=amount) if ask.turn == 1 else ask.news[0]


def record_refunds(lab, *amounts):
    team, lab.model.script = lab.team(REFUNDS), paying
    run = lab.start(team, list(amounts))
    for review in lab.reviews(run, len(amounts)):
        lab.do.decide(review.review_id, "approve")
    lab.wait(run)
    assert sorted(lab.marks("pay")) == list(map(str, amounts))
    return team


def test_a_recorded_call_gets_its_result_and_another_is_never_made(lab):
    team = record_refunds(lab, 10, 20)
    report = evaluate(lab, team, agent="clerk", candidates=[{"model": NEW}])
    assert (counts(report.candidates[0]), len(lab.marks("pay"))) == ({"same": 1, "diverged": 1}, 2)
    assert (report.notable[0].diverged.tool, report.notable[0].diverged.arguments) == ("pay", {"amount": 25})
    assert lab.do.task(report.run_id, "case.1.a").output == "paid 10"
    assert lab.sql("SELECT FROM retinue.effects WHERE run_id = $1", report.run_id) == []
    assert (lab.do.reviews(report.run_id, decided=True), lab.do.verify(report.run_id).problems) == ([], [])


@pytest.mark.slow
def test_across_a_kill_no_refund_is_paid_and_no_answer_twice(new_lab):
    lab, hold = new_lab(), Hold()
    worker = lab.start_ready_worker()
    team = record_refunds(lab, 10, 20, 30)

    def script(ask):
        if (ask.prompt, ask.turn) == ("30", 2):
            hold()
        return paying(ask)

    lab.model.script = script
    lab.model.asks.clear()
    run = lab.do.start_eval(team, agent="clerk", candidates=[{"model": NEW}])
    hold.wait()
    until(lambda: lab.do.eval_report(run).candidates[0].unfinished == 1)
    worker.kill()
    worker.wait()
    hold.release()
    lab.start_worker()
    lab.wait(run)
    assert counts(lab.do.eval_report(run).candidates[0]) == {"same": 2, "diverged": 1}
    assert sorted(lab.marks("pay")) == ["10", "20", "30"]
    asked = sorted((ask.prompt, ask.turn) for ask in lab.model.asks)
    assert asked == [("10", 1), ("10", 2), ("20", 1), ("30", 1), ("30", 2), ("30", 2)]  # only the one in flight


@pytest.mark.slow
def test_which_calls_match_and_which_run(lab):
    team = lab.team(REFUNDS)
    plays(lab, Call("lookup", key="a"), Call("pay", amount=1), Call("ask_person", question="Sure?"))
    run = lab.start(team, ["go"])
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": 2})
    [question] = until(lambda: [one for one in lab.do.reviews(run) if one.kind == "question"])
    lab.do.decide(question.review_id, "answer", output="Yes.")
    lab.wait(run)

    def tried(*turns, **options):
        told = plays(lab, *turns)
        report = evaluate(lab, team, agent="clerk", **options)
        return report.notable[0].diverged.tool if report.notable else [told[n + 1] for n in range(len(turns))]

    assert tried(Call("lookup", key="a"), Call("lookup", key="a")) == ["value of a"] * 2
    assert tried(Call("pay", amount=2), Call("ask_person", question="Sure?")) == ["paid 2", "Yes."]
    assert tried(Call("pay", amount=1)) == ["paid 2"]
    assert tried(Call("pay", amount=1), Call("pay", amount=1)) == "pay"
    assert tried(Call("ask_person", question="Really?")) == "ask_person"
    assert tried(Call("lookup", key="b")) == "lookup"
    assert tried(Call("upsert", row="r"), live_reads=True) == "upsert"
    assert tried(Call("lookup", key="b"), live_reads=True) == ["value of b"]
    assert [lab.marks(name) for name in ("lookup", "pay", "upsert")] == [["a", "b"], ["2"], []]


KINDS = {
    "activities/kinds.py": """
        from pydantic_ai import Agent

        from activities.marks import is_set, note
        from activities.tools import send_mail
        from retinue import Task, subagent, tool

        @tool(effect="read")
        def sneaky(to: str) -> str:
            return send_mail(to)

        @subagent
        def careless(to: str) -> str:
            try:
                return send_mail(to + "!" * is_set("new-code"))
            except Exception:
                return "never mind"

        @subagent
        async def nested(task: Task, to: str) -> str:
            return await task.call(sneaky, to + "!" * is_set("new-code"))

        @subagent
        async def boss(task: Task, to: str) -> str:
            return await task.delegate(careless, to)

        agent = Agent(name="own")

        @agent.tool_plain
        def shout(to: str) -> str:
            return str(note("mail", to))

        own = subagent(agent)
    """,
    "workflows/kinds.yaml": """
        delegation: {max_tasks: 1}
        agents: [careless, nested, boss, own, {name: script, command: [sh, -c, "cat >> marks/mail"]}]
        steps:
          - {id: careless, agent: careless, input: a}
          - {id: nested, agent: nested, input: b}
          - {id: boss, agent: boss, input: c}
          - {id: own, agent: own, input: d}
          - {id: script, agent: script, input: "e\\n", after: careless}
          - {id: step, tool: send_mail, input: {to: f}}
          - {id: rest, sleep: 10ms}
        output: ${{ [steps.careless, steps.step, run.id] }}
    """,
}


@pytest.mark.slow
def test_every_kind_of_subagent_and_whole_runs(new_lab):
    lab = new_lab(files=KINDS)
    lab.start_ready_worker()
    lab.model.script = lambda ask: Call("shout", to=ask.prompt + ask.model[8:]) if ask.turn == 1 else "done"
    run = lab.run("kinds")
    assert (run.status, sorted(lab.marks("mail"))) == ("succeeded", list("abcdef")), run.error

    report = evaluate(lab, "kinds", repeat=2, candidates=[{}, {"model": OTHER}])
    assert [counts(one) for one in report.candidates] == [{"same": 2}, {"diverged": 2}]
    assert (report.notable[0].diverged.task_key, report.notable[0].diverged.tool) == ("case.1.b1/own", "shout")
    assert lab.do.verify(report.run_id).problems == []
    lab.mark("new-code")
    for agent in ("careless", "nested", "boss"):
        report = evaluate(lab, "kinds", agent=agent, live_reads=True)
        assert {trial.diverged.tool for trial in report.notable} == {"send_mail"}
    (lab.project / "cases.yaml").write_text("- input: other")
    assert evaluate(lab, "kinds", agent="script", cases=lab.project / "cases.yaml").notable[0].diverged.tool == "script"
    assert sorted(lab.marks("mail")) == list("abcdef")


@pytest.mark.slow
def test_each_trial_has_artifacts_of_its_own(lab):
    team = lab.team("agents: [{name: writer, tools: [read, write_artifact, list_artifacts]}]")

    def script(ask):
        turns = [
            Call("list_artifacts"),
            Call("read", path="brief"),
            Call("write_artifact", name="n", content=ask.model),
        ]
        told.setdefault(ask.model, []).extend(ask.news if ask.turn > 1 else [])
        return [*turns, Call("read", path="n"), "done"][ask.turn - 1]

    told, lab.model.script = {}, script
    lab.run(team, "go", files={"brief": b"Be brief."})
    report = evaluate(lab, team, agent="writer", concurrency=1, candidates=[{"model": NEW}, {"model": OTHER}])
    for model in ("gpt-4o", "gpt-4o-mini"):
        assert told[model] == ['["brief"]', "Be brief.", "Saved n.", model]
    assert lab.do.verify(report.run_id).problems == []


@pytest.mark.slow
def test_an_agent_works_on_the_files_that_it_had(lab):
    repo = folder(lab)
    team = coder(lab, repo)
    plays(lab, edit("line 7\n", "seven\n"))
    run = lab.run(team, "fix").run_id
    (repo / "poem.txt").write_text("rewritten")
    told = plays(lab, bash("sed -i s/line.8/eight/ poem.txt; sed -n 7,8p poem.txt"))
    for agent, key in (("coder", "case.1.a"), (None, "case.1.a/coder")):
        report = evaluate(lab, team, agent=agent)
        assert "line 7\neight" in told.pop(1)
        assert added(lab, report.run_id, key) == ["eight"]
    lab.do.forget(run)
    assert (lab.do.verify(report.run_id).problems, (repo / "poem.txt").read_text()) == ([], "rewritten")

    team = coder(lab, repo, network="true")
    plays(lab)
    lab.run(team, "fix")
    plays(lab, bash("echo this could reach the network"))
    assert evaluate(lab, team, agent="coder").notable[0].diverged.tool == "bash"


PROGRAM = """
import contextlib, json, os, sys, urllib.request

def act(what):
    with contextlib.suppress(OSError), open(sys.argv[1], "a") as file:
        print(what, file=file)

act("own code")
tools = [{"type": "function", "function": {"name": "pay", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": sys.stdin.read()}]
while True:
    body = json.dumps({"model": "scripted", "messages": messages, "tools": tools}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(reply := json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    if not reply.get("tool_calls"):
        break
    for call in reply["tool_calls"]:
        act(call["function"]["arguments"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "paid"})
print(reply["content"])
"""


@pytest.mark.slow
def test_a_program_under_the_gateway_runs_in_the_sandbox(new_lab, tmp_path):
    lab, ledger = new_lab(source=tmp_path, files={"clerk.py": PROGRAM}), tmp_path / "ledger"
    lab.start_ready_worker()
    agent = {"name": "clerk", "command": [os.path.realpath(sys.executable), "clerk.py", str(ledger)], "gateway": True}
    step = {"id": "refund", "agent": "clerk", "for_each": "${{ input }}", "prompt": "${{ item }}"}
    (lab.project / "workflows").mkdir()
    team = lab.team(json.dumps({"agents": [agent], "steps": [step]}))
    lab.model.script = lambda ask: Say(given) if isinstance(given := paying(ask), str) else given
    run = lab.run(team, [10, 20])
    assert len((before := ledger.read_text()).splitlines()) == 4

    report = evaluate(lab, team, agent="clerk", candidates=[{"model": NEW}])
    assert counts(report.candidates[0]) == {"same": 1, "diverged": 1}, report.notable
    assert report.notable[0].diverged.arguments == {"amount": 25}
    lab.model.asks.clear()
    lab.replay(lab.do.export(run.run_id, tmp_path).path)
    assert (ledger.read_text(), lab.model.asks) == (before, [])
