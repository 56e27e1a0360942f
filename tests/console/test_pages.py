"""The pages of a wrapped program and of a task at work, on a phone."""

import pytest
from agents.gateway.clerks import Clerk, team
from console.browsing import REASONING, expect_accessible, expect_status, field
from lab import Hold
from playwright.sync_api import expect

from retinue.testing import Answer, Reply, Slowly

pytestmark = pytest.mark.slow


def test_a_program_under_the_gateway_shows_its_prompt_with_or_without_an_answer(lab, visit):
    name, given = team(lab, max_retries=0), {"prompts": ["Invoices A1 A2."]}
    lab.model.script = lambda ask: Reply(400, {"error": {"message": "no such model"}})
    page = visit(f"/runs/{lab.run(name, given).run_id}?task=clerk", width=390)
    expect(page.locator(".call [data-role=user]")).to_contain_text("Invoices A1 A2.")
    expect_accessible(page)

    lab.model.script = Clerk(lab)
    page.goto(f"/runs/{lab.run(name, given).run_id}?task=clerk")
    expect(page.locator(".call", has_text="Tool pay")).to_have_count(2)
    page.locator(".pane").evaluate("pane => pane.scrollIntoView()")
    expect_accessible(page)


def test_text_that_is_being_written_and_the_hint_box(lab, visit):
    midway = Hold()
    lab.model.script = lambda ask: Slowly(
        Answer(f"{REASONING}Stop. The end."), lambda text: "Stop." in text and midway()
    )
    run = lab.start(lab.team("agents: [{name: a}]"), "Sum the ledger.", stream=True)
    midway.wait()
    page = visit(f"/runs/{run}?task=a", width=390)
    expect(page.locator(".draft")).to_contain_text("The request names one quarter")
    field(page, "Hint").focus()
    expect_accessible(page)
    midway.release()
    expect_status(page, "Succeeded")
