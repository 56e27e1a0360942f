"""The pages of a wrapped program, of a task at work and of one that had to try again, on a phone."""

import pytest
from agents.gateway.clerks import Clerk, team
from console.browsing import REASONING, expect_accessible, expect_status, field, row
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
    first = lab.run(name, given | {"extra": {"fee": 1, "to": "ann@example.org"}}).run_id
    page.goto(f"/runs/{first}?task=clerk")
    paid = page.locator(".call", has_text="Tool pay")
    expect(paid).to_have_count(2)
    expect(paid.first.locator(".entry")).to_have_text(
        ["invoiceA1", "receiptreceipt-A1 for 4817.25", "fee1", "to[email]"]
    )
    page.locator(".pane").evaluate("pane => pane.scrollIntoView()")
    expect_accessible(page)

    second = lab.run(name, {"prompts": ["Invoices A1."], "extra": {"fee": 2, "to": "ann@example.org"}}).run_id
    page.goto(f"/diff?a={first}&b={second}")
    expect(page.locator(".sides", has_text="pay.result.fee").locator("del, ins")).to_have_text(["1", "2"])
    expect(page.locator(".side .entry", has_text="receipt")).to_have_text("receiptreceipt-A2 for 4817.25")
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


def test_attempts_that_fail_in_different_ways_each_say_how(lab, visit):
    def cut_off(written):
        raise ConnectionError

    replies = [
        Reply(503, {"error": {"message": "the model is overloaded"}}),
        Reply(429, {"error": {"message": "too many requests"}}, {"retry-after-ms": "15"}),
        Slowly("Never finished.", cut_off),
        Answer("The sum is 12.", REASONING),
    ]
    lab.model.script = lambda ask: replies.pop(0)
    run = lab.start(lab.team("agents: [{name: a, max_retries: 3}]"), "Sum the ledger.", stream=True)
    [task] = lab.wait(run).tasks
    errors = [attempt.error for attempt in task.attempts[:3]]
    assert len(set(errors)) == 3
    page = visit(f"/runs/{run}?task=a", width=390)
    expect(row(page, "a").locator(".bar.attempt")).to_have_count(4)
    expect(page.locator(".call [data-role=user]").first).to_contain_text("Sum the ledger.")
    expect(page.locator(".pane .reasoning").last).to_contain_text(REASONING[:100])
    expect_accessible(page)
    page.goto(f"/runs/{run}?task=a&tab=attempts")
    expect(page.locator(".pane li.box")).to_contain_text([*errors, "Succeeded"])
    expect_accessible(page)
