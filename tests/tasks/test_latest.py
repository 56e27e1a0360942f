"""After a change to a team, `--latest` reuses only what is still true, and `--dry-run` says why."""

import sys

import pytest
from lab import by_key
from tasks.reruns import decide, dry_run, redone

from retinue.testing import Call, Reply

MAILED_DRAFT = """
agents: [{name: writer, %s}]
steps:
  - {id: draft, agent: writer, prompt: go}
  - {id: mail, tool: send_mail, input: {to: "${{ steps.draft }}"}}
"""


def test_a_new_review_holds_back_the_old_draft(lab):
    lab.model.script = lambda ask: "ann"
    team = lab.team(MAILED_DRAFT.replace("send_mail", "upsert").replace("to:", "row:") % "")
    run = lab.start(team)
    lab.until_status(run, "succeeded", "draft")
    lab.do.cancel(run)
    lab.wait(run)
    lab.team(MAILED_DRAFT % "review: always", team)
    assert dry_run(lab, run, "--latest")["reasons"]["draft"] == "its output now needs a review"
    lab.do.rerun(run, latest=True)
    assert (lab.reviews(run)[0].proposal, lab.marks("mail"), len(lab.model.asks)) == ("ann", [], 1)
    decide(lab, run, output="bob")
    assert lab.wait(run).output == "sent to bob"
    assert redone(lab.wait(lab.do.rerun(run, latest=True))) == set()


def test_a_review_condition_asks_only_about_the_outputs_that_meet_it(lab):
    text = "agents: [{name: a, %s}]\nsteps: [{id: each, agent: a, for_each: '${{ input }}'}]"
    lab.model.script = lambda ask: ask.prompt
    run = lab.run(team := lab.team(text % ""), ["small", "large"]).run_id
    lab.team(text % "review: {when: \"${{ output == 'large' }}\"}, timeout: 9m", team)
    fork = lab.do.fork(run, latest=True)
    assert decide(lab, fork).proposal == "large"
    assert redone(lab.wait(fork)) == {"each.1"}


def test_an_approval_by_deadline_stands_only_while_a_deadline_would_give_it(lab):
    lab.model.script = lambda ask: "ann"
    team = lab.team("agents: [{name: a, review: {deadline: 10ms, otherwise: approve}}]")
    run = lab.run(team, "go").run_id
    assert lab.do.forecast(run, latest=True).to_run == []
    lab.team("agents: [{name: a, review: always}]", team)
    assert lab.reviews(lab.do.rerun(run, latest=True))[0].proposal == "ann"


def test_a_new_review_reaches_a_child_and_outlasts_the_rerun_that_brought_it(lab):
    text = """
        agents: [caller, {name: child, %s}]
        steps:
          - {id: first, agent: caller, input: [%s]}
          - {id: boss, agent: caller, after: [first], input: [{delegate: child, inputs: [x]}]}
    """
    lab.model.script = lambda ask: "ann"
    run = lab.run(team := lab.team(text % ("", ""))).run_id
    lab.team(text % ("review: always", "{tool: pay, amount: 1}"), team)
    reasons = lab.do.forecast(run, latest=True).reasons
    assert reasons["boss/child.0"] == "it runs if it is reached, since its output now needs a review"
    lab.reviews(lab.do.rerun(run, latest=True))
    lab.do.cancel(run)
    lab.wait(run)
    decide(lab, lab.do.rerun(run))
    lab.until_status(run, "needs_review", "boss/child.0")
    [dispatched] = [event for event in lab.events(run, "subagent_dispatched") if event.task_key == "boss"][-1:]
    assert dispatched.payload["not_reused"] == "for its child boss/child.0, its output now needs a review"


def test_a_folder_that_is_no_longer_allowed_gives_nothing(lab):
    for name in ("staging", "production"):
        (lab.project / name).mkdir(exist_ok=True)
        (lab.project / name / f"{name}.txt").write_text(f"from {name}")
    text = """
        allow: {folders: [%s]}
        agents: [{name: a, tools: [read]}]
        steps:
          - {id: files, tool: glob, input: {pattern: "*.txt"}}
          - {id: reads, agent: a, prompt: go}
        output: ["${{ steps.files }}", "${{ steps.reads }}"]
    """
    lab.model.script = lambda ask: Call("read", path="staging/staging.txt") if ask.turn == 1 else ask.news[0]
    run = lab.run(team := lab.team(text % "staging")).run_id
    lab.team(text % "staging, production", team)
    assert lab.do.forecast(run, latest=True).to_run == ["files"]
    lab.team(text % "production", team)
    assert redone(lab.wait(lab.do.rerun(run))) == set()
    files, read = lab.wait(lab.do.fork(run, latest=True)).output
    assert (files, "from staging" in read) == (["production/production.txt"], False)


def test_a_host_that_was_refused_and_a_delegates_description_count(lab):
    text = """
        allow: {hosts: [%s]}
        agents: [{name: a, tools: [fetch]}, {name: b, delegates: [c]}, {name: c, description: %s}]
        steps: [{id: a, agent: a, prompt: fetch}, {id: b, agent: b, prompt: answer}]
    """
    lab.model.script = lambda ask: (
        Call("fetch", url=lab.env["OPENAI_BASE_URL"]) if (ask.prompt, ask.turn) == ("fetch", 1) else "done"
    )
    run = lab.run(team := lab.team(text % ("localhost", "Adds"))).run_id
    lab.team(text % ("localhost, 127.0.0.1", "Subtracts"), team)
    assert lab.do.forecast(run, latest=True).reasons == {
        "a": "allow.hosts has changed",
        "b": "the description of subagent c has changed",
    }


def test_a_raised_delegation_limit_redoes_the_task_that_met_it(lab):
    text = "delegation: {max_tasks: %d}\ncoordinator: boss\nagents: [{name: boss}, same]"
    lab.model.script = lambda ask: Call("delegate", agent="same", input="x") if ask.turn == 1 else ask.news[0]
    run = lab.run(team := lab.team(text % 0), "go").run_id
    lab.team(text % 1, team)
    assert lab.wait(lab.do.rerun(run, latest=True)).output == "x"


@pytest.mark.slow
def test_another_mcp_server_is_asked_anew(lab):
    (lab.project / "crm.py").write_text(
        "import sys\n"
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('crm')\n"
        "server.tool(name='find', annotations={'readOnlyHint': True})(lambda: 'in ' + sys.argv[1])\n"
        "server.run()\n"
    )
    text = f"mcp: {{crm: {{command: {sys.executable}, args: [crm.py, %s], approval: [%s]}}}}\n"
    text += "agents: [{name: a, tools: [crm.find]}]"
    lab.model.script = lambda ask: Call("crm_find") if ask.turn == 1 else ask.news[0]
    run = lab.run(team := lab.team(text % ("staging", "")), "go").run_id
    lab.team(text % ("staging", "find"), team)
    assert "approval of tool crm.find" in lab.do.forecast(run, latest=True).reasons["a"]
    lab.team(text % ("production", ""), team)
    assert "in production" in lab.wait(lab.do.fork(run, latest=True)).output


def test_a_changed_script_of_a_command_is_run(lab):
    script = lab.project / "figure.sh"
    script.write_text("echo 1")
    run = lab.run(lab.team("agents: [{name: a, command: [sh, figure.sh], effect: read}]"), "go").run_id
    script.write_text("echo 22")
    assert [lab.wait(lab.do.rerun(run, latest=latest)).output for latest in (False, True)] == ["1", "22"]


def test_a_mistyped_default_model_is_replaced(lab, monkeypatch):
    lab.model.script = lambda ask: Reply(404) if ask.model == "typo" else ask.model
    team = lab.team("agents: [{name: a}]")
    with monkeypatch.context() as patch:
        patch.setitem(lab.env, "RETINUE_MODEL", "openai-chat:typo")
        run = lab.json("run", team, "-i", "topic=go", status=1)["run_id"]
    assert lab.wait(lab.do.rerun(run)).status == "failed"
    assert lab.wait(lab.do.rerun(run, latest=True)).output == "scripted"
    monkeypatch.setitem(lab.env, "RETINUE_MODEL", "openai-chat:next")
    assert dry_run(lab, run, "--latest")["reasons"] == {
        "a": "its model is now openai-chat:next, and was openai-chat:scripted"
    }


def test_a_dry_run_says_why_and_what_it_cannot_see(lab):
    text = """
        agents: [{name: a, tools: [lookup]}, {name: b, instructions: "%s"}, work]
        steps:
          - {id: reads, agent: a, prompt: go}
          - {id: each, agent: work, for_each: "${{ input }}", on_failure: continue}
          - {id: told, agent: b, prompt: go}
          - {id: last, agent: a, prompt: "${{ steps.told }}"}
    """
    lab.model.script = lambda ask: Call("lookup", key="k") if ask.turn == 1 and ask.tools else "fine"
    source = lab.run(team := lab.team(text % ""), ["bad", "wrong", "old"])
    assert by_key(source)["last"].status == "succeeded"
    lab.do.fail(source.run_id, "each.1")
    lab.team(text % "Be brief.", team)
    (lab.project / "items.json").write_text('["bad", "wrong", "new", "more"]')
    said = lab.cli("fork", source.run_id, "--dry-run", "--latest", "--input", "items.json").stdout
    for line in (
        "Would reuse 1 task: reads\n  reads: it succeeded with the same definition and input",
        "each.0: it failed",
        "each.1: it was marked as wrong",
        "each.2: its input is new",
        "each.3: it has not run before",
        "told: its subagent's definition has changed",
        "May run 1 task: last\n  last: it is reused if it gets the same input",
        "It cannot see:\n  whether what was read by lookup has changed",
        "installed packages",
    ):
        assert line in said
    assert lab.do.forecast(source.run_id, refresh=True).reasons["reads"] == "--refresh calls lookup again"
