"""What a page says has happened, or will happen, is so."""

import json

import pytest
from console.browsing import REASONING, expect_accessible, expect_status, field, press, row
from lab import Hold, by_key, until
from playwright.sync_api import expect

from retinue.testing import Answer, Call, Reply

pytestmark = pytest.mark.slow


def act_on_task(page, action):
    press(page, "Actions on this task")
    press(page.locator(".pane .menu"), action)


def test_the_task_that_failed_first_is_blamed_and_a_failed_call_shows_its_prompt(lab, visit):
    late = Hold()

    def script(ask):
        if "late" in ask.prompt:
            return late() or Reply(400, {"error": {"message": "too late"}})
        late.wait()
        return Reply(401, {"error": {"message": "no such key"}})

    lab.model.script = script
    team = lab.team("""
        agents: [{name: a, instructions: Sum the ledger., max_retries: 0}, work]
        steps:
          - {id: aside, agent: work, input: bad, on_failure: continue}
          - {id: sum, agent: a, after: aside, for_each: [late, early], prompt: "The ${{ item }} quarter"}
    """)
    run = lab.start(team)
    lab.until_status(run, "failed", "sum.1")
    late.release()
    lab.wait(run)
    page = visit(f"/runs/{run}?task=sum.1")
    expect(page.locator(".explanation strong")).to_have_text("The run failed because of sum.1.")
    expect(page.locator(".explanation .evidence", has_text="no such key")).to_have_count(1)
    expect(page.locator(".call [data-role=user]")).to_contain_text("The early quarter")
    expect(page.locator(".call")).to_contain_text("Sum the ledger.")
    expect_accessible(page)
    assert "because of sum.1" in lab.cli("explain", run, status=None).stdout
    assert lab.do.verify(run).ok


def test_the_forecast_follows_the_options_and_counts_what_lies_below(lab, visit):
    def script(ask):
        if "Lead." not in ask.instructions:
            return Call("lookup", key=ask.prompt) if ask.turn == 1 else Answer("Found.", REASONING)
        return [Call("delegate", agent="finder", input=name) for name in "abc"] if ask.turn == 1 else "Done."

    lab.model.script = script
    team = lab.team(
        """
        agents: [{name: lead, instructions: Lead., delegates: [finder]}, {name: finder, tools: [lookup]}]
        steps: [{id: lead, agent: lead}]
    """
    )
    run = lab.run(team, "go").run_id
    page = visit(f"/runs/{run}")
    dialog, forecast = page.get_by_role("dialog"), page.locator(".forecast > p")
    press(page, "Rerun")
    expect(forecast).to_contain_text("reuses 4 tasks and runs none")
    page.route("**/rerun", lambda route: page.wait_for_timeout(700) or route.continue_())  # longer than a typing pause
    field(dialog, "Model").evaluate(  # at once, before the forecast has caught up
        """box => {
            box.value = "openai-chat:other";
            box.dispatchEvent(new Event("input", { bubbles: true }));
            box.form.requestSubmit();
        }"""
    )
    expect(dialog.get_by_role("alert")).to_contain_text("more tasks run")
    page.unroute_all(behavior="wait")
    expect(forecast).to_contain_text("runs lead. It goes on to run lead/finder.0, lead/finder.1, lead/finder.2")
    assert lab.do.summary(run).revision == 1
    expect_accessible(page)
    press(dialog, "Close")

    lab.do.fail(run, "lead/finder.1")
    expect(row(page, "lead/finder.1").get_by_role("img", name="Failed")).to_be_visible()
    press(page.locator(".run-head"), "Rerun")
    expect(forecast).to_contain_text(
        "that runs lead. It goes on to run lead/finder.1, if it gets there. It reuses up to 2"
    )
    press(dialog, "Rerun")
    expect(page.locator(".run-head")).to_contain_text("Revision2")
    assert sum(task.reused for task in lab.wait(run).tasks) == 2


def test_resume_says_what_it_did_and_a_pause_and_a_cancel_say_who(lab, console, visit):
    run = lab.start("summed", {"names": ["slow-a", "slow-b"]})
    lab.until_status(run, "running", "work.1")
    assert lab.do.resume(run) == "Nothing was resumed. The run was not paused."
    assert "Nothing was resumed. work.0 was not paused." in lab.cli("resume", run, "work.0").stderr
    lab.do.pause(run, by="ann")
    assert lab.do.resume(run, "work.0").startswith("Nothing was resumed. The whole run is paused")

    page = visit(f"/runs/{run}?task=work.0")
    toast = page.locator(".toast")
    expect(page.locator(".explanation")).to_contain_text("It was paused by ann.")
    lab.do.pause(run, "work.1")
    act_on_task(page, "Pause")
    expect(row(page, "work.0")).to_contain_text("pausing")
    expect(page.locator(".pane .menu")).to_contain_text("Resume")
    act_on_task(page, "Resume")
    expect(toast).to_contain_text("The pause of work.0 is lifted. The whole run is paused")
    press(page.locator(".run-head"), "Resume")
    expect(toast).to_have_text("Resumed the run, and lifted the separate pause of work.1.")

    lab.do.cancel(run, by="ben", reason="wrong quarter")
    lab.mark("slow-a")
    lab.mark("slow-b")
    page.goto(f"/runs/{run}")
    expect(page.locator(".explanation strong")).to_have_text("The run was cancelled by ben: wrong quarter")
    expect(page.locator(".pane .empty")).to_be_visible()
    assert "".join(page.locator(".explanation, .pane").all_inner_texts()).lower().count("cancel") == 1


def test_a_run_over_its_budget_is_not_said_to_resume(lab, visit):
    lab.model.script = lambda ask: "Done."
    run = lab.start(lab.team("agents: [{name: a}]"), "go", budget=10)
    page = visit(f"/runs/{run}")
    expect_status(page, "Paused")
    press(page, "Resume")
    expect(page.locator(".toast")).to_contain_text("The budget is still used up")
    until(lambda: len(lab.events(run, "run_paused")) == 2)
    assert lab.do.resume(run, budget="100k") == "Resumed."
    expect_status(page, "Succeeded")


def test_an_output_given_by_hand_is_labelled_and_can_be_marked_wrong(lab, console, visit):
    calls = [{"write": "real.md", "content": "Real"}]
    steps = [{"id": "first", "agent": "work", "input": "one"}, {"id": "files", "agent": "caller", "input": calls}]
    run = lab.run(lab.team(json.dumps({"agents": ["work", "caller"], "steps": steps}))).run_id
    page = visit(f"/runs/{run}?tab=artifacts&artifact=nope.md")
    expect(page.locator(".pane .empty")).to_contain_text("This run has no artifact nope.md.")
    dialog = page.get_by_role("dialog")
    row(page, "first").click()
    act_on_task(page, "Fork with another output")
    field(dialog, "Output").fill("")
    press(dialog, "Fork")
    expect(dialog.get_by_role("alert")).to_contain_text("The output is empty")
    field(dialog, "Output").fill("BY HAND")
    press(dialog, "Fork")
    expect(row(page, "first")).to_contain_text("by hand")
    expect_status(page, "Succeeded")
    fork = page.locator("h1").inner_text()
    row(page, "first").click()
    expect(page.get_by_role("heading", name=f"Output, given by {console.names['operator']}")).to_be_visible()
    assert "does not fit" in lab.cli("fork", run, "--output", "first=[1]", status=2).stderr

    assert by_key(lab.wait(lab.do.rerun(fork)))["first"].supplied_by == console.names["operator"]
    lab.do.fail(fork, "first")
    afresh = by_key(lab.wait(lab.do.rerun(fork)))["first"]
    assert (afresh.output, afresh.supplied_by) == ("ONE", None)


def test_a_failure_rate_shows_its_base(lab, visit):
    team = lab.team(
        "agents: [work]\nsteps: [{id: w, agent: work, for_each: [good, bad, slow-c], on_failure: continue}]"
    )
    run = lab.start(team)
    until(lambda: lab.do.overview(run).counts == {"succeeded": 1, "failed": 1, "running": 1})
    page = visit(f"/stats?team={team}")
    expect(page.get_by_role("table", name="By agent")).to_contain_text("1 of 2 finished (50%)")
    assert "50.0% of 2" in lab.cli("stats", "--team", team).stdout
    lab.mark("slow-c")
