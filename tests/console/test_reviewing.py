"""A reviewer is told what they need to know, on a phone too."""

import pytest
from console.browsing import REASONING, expect_accessible, field, press
from lab import until
from playwright.sync_api import expect

from retinue.testing import Answer

pytestmark = pytest.mark.slow


def test_a_second_round_on_a_phone(lab, console, visit):
    lab.model.script = lambda ask: Answer(f"Dear ada@example.org, draft {ask.turn}", REASONING, 0.4)
    team = lab.team("agents: [{name: writer, review: always}]\nsteps: [{id: write, agent: writer, for_each: [a, b]}]")
    first, second = lab.reviews(run := lab.start(team), 2)
    page = visit(f"/reviews?run={run}&review={first.review_id}", "reviewer", width=390)
    card = page.get_by_role("article")
    expect(card.locator(".masked")).to_contain_text("An operator can reveal it. Ask ")
    press(card, "Reject")
    expect(card).to_contain_text(f"This fails the task {first.task_key}")
    press(card, "Close")
    press(card, "Send back")
    field(card, "What should it change?").fill("Too formal")
    press(card, "Send back")

    expect(field(card, second.task_key, "link")).to_be_visible()
    expect(card).to_be_focused()
    toast = page.locator(".toast").bounding_box()
    for button in card.locator("footer button").all():
        box = button.bounding_box()
        assert box["height"] >= 44 and box["y"] > toast["y"] + toast["height"]
    lab.do.decide(second.review_id, "approve", by="ann")
    late = console.reviewer.post(f"/api/reviews/{second.review_id}/decision", json={"decision": "reject"})
    assert "already decided (approve by ann" in late.json()["detail"]

    [again] = lab.reviews(run)
    page.goto(f"/reviews/{again.review_id}")
    expect(card.locator(".proposal")).to_contain_text("draft 2")
    for text in (f"Sent back by {console.names['reviewer']}", "Too formal", "draft 1"):
        expect(card.locator(".round")).to_contain_text(text)
    expect_accessible(page)
    assert "Too formal" in lab.cli("reviews", run).stdout


def test_several_are_approved_at_once_and_then_listed_as_decided(lab, console, visit):
    team = lab.team("agents: [same]\nsteps: [{id: pay, agent: same, review: always, for_each: [10, 20, 30, 40]}]")
    run = lab.start(team)
    reviews = {review.task_key: review.review_id for review in lab.reviews(run, 4)}
    page = visit(f"/reviews?run={run}", "reviewer")
    press(page, "Approve several")
    dialog = page.get_by_role("dialog")
    expect(page.locator("[data-decides]")).to_be_enabled()
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("a")  # is no shortcut for the review behind the dialog
    field(dialog, "All 4 below", "checkbox").check()
    dialog.get_by_role("checkbox", name="pay.3").uncheck()
    expect_accessible(page)
    lab.do.decide(reviews["pay.1"], "approve", by="ann")
    press(dialog, "Approve 3 reviews")
    expect(dialog.get_by_role("alert")).to_contain_text("Approved 2 reviews. Not approved: pay.1:")
    expect(dialog.get_by_role("alert")).to_contain_text("by ann")
    assert [review.task_key for review in lab.do.reviews(run)] == ["pay.3"]

    press(dialog, "Close")
    field(page, "Decided", "link").click()
    listed = page.get_by_role("navigation", name="Past decisions").get_by_role("link")
    by_me = f"Approved by {console.names['reviewer']}"
    expect(listed).to_contain_text([by_me, by_me, "Approved by ann"])
    expect_accessible(page)


def test_a_call_that_is_made_again_is_counted(lab, visit):
    call = {"tool": "send_mail", "to": "desk", "then": "raise"}
    [first] = lab.reviews(run := lab.start("one", {"agent": "caller", "input": [call]}))
    page = visit(f"/reviews?run={run}", "reviewer")
    card = page.get_by_role("article")
    press(card, "Call it again")
    expect(card).to_contain_text("This will be call number 2 of send_mail.")
    (lab.project / "marks/mail").unlink()  # so that it raises once more
    press(card, "Call it again")
    until(lambda: [review for review in lab.do.reviews(run) if review.review_id != first.review_id])
    expect(card).to_contain_text("It was started again, as call number 2")
    press(card, "Reject")
    expect(card).to_contain_text("This fails the task caller")
