"""The route for messages with its token, and messages, questions and threads in a browser."""

import re
from datetime import timedelta, timezone

import httpx2
import pytest
from console.browsing import field, press
from lab import until
from playwright.sync_api import expect

from retinue.testing import Call

WAITS = "steps: [{id: reply, wait: reply, deadline: 2d, schema: {type: object, properties: {text: {type: string}}}}]"


def test_a_sender_can_send_and_do_nothing_else(lab, console):
    token, run = lab.do.create_token("shop", "sender"), lab.start(lab.team(WAITS), id="case/1 of shop")
    path, message = "/api/runs/case%2F1%20of%20shop/messages", {"name": "reply", "value": {"text": "Yes"}, "id": 7}
    routes = console.operator.get("/api/openapi.json").json()["paths"]
    with httpx2.Client(base_url=console.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as sender:
        for route, methods in routes.items():
            for method in methods if route not in ("/health", "/api/sign-in", "/api/runs/{run}/messages") else ():
                assert sender.request(method, route.replace("{run}", "last"), json={}).status_code == 403, route
        assert [sender.get(page).status_code for page in ("/runs", "/api/openapi.json", path)] == [403] * 3
        assert sender.post("/api/sign-in", json={"token": token}).status_code == 403
        assert sender.post("/api/runs/last/messages", json=message).status_code == 403
        assert sender.post("/api/runs/none/messages", json=message).status_code == 404
        others = [client.post(path, json=message) for client in (console.nobody, console.viewer, console.reviewer)]
        assert [reply.status_code for reply in others] == [401, 403, 403]

        assert sender.post(path, json=message).status_code == 202
        assert lab.wait(run).output == {"text": "Yes"}
        assert sender.post(path, json=message).json() == {"id": "7", "delivery": "repeated"}
        assert sender.post(path, json=message | {"id": 8}).status_code == 409
    [event] = lab.events(run, "message_received")
    assert (event.payload["by"], event.payload["channel"]) == ("shop", "console")


@pytest.mark.slow
def test_a_message_is_sent_from_the_runs_page(lab, visit):
    team = lab.team(WAITS)
    run, queued = (lab.start(team, thread="<b>case</b>") for _ in range(2))
    [wait] = until(lambda: [wait for task in lab.do.show(run).tasks for wait in task.waits])
    page = visit(f"/runs/{queued}", width=390, zone="Asia/Kathmandu")
    page.locator(".explanation").get_by_role("link", name=run).click()
    there = wait.until.astimezone(timezone(timedelta(hours=5, minutes=45)))
    expect(page.locator(".explanation li")).to_have_text(re.compile(rf"until [^-]* {there:%-I:%M:%S}\s{there:%p}\.$"))
    page.locator(".explanation").get_by_role("link", name="reply").click()
    expect(page.get_by_text("Waiting for the message reply.")).to_be_visible()
    press(page, "Send the message")
    field(page, "text").fill("It is 1042")
    press(page.get_by_role("dialog"), "Send")
    assert lab.wait(run).output == {"text": "It is 1042"}
    page.get_by_role("link", name="<b>case</b>").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(field(page, team, "cell").first).to_be_in_viewport(ratio=1)
    lab.do.cancel(queued)


@pytest.mark.slow
def test_a_question_is_answered_in_the_inbox(lab, visit):
    asked = Call("ask_person", question="Refund <i>all</i>?", schema={"enum": ["all", "half"]})
    lab.model.script = lambda ask: asked if ask.turn == 1 else ask.news[0]
    run = lab.start(lab.team("agents: [{name: a, tools: [ask_person]}]"), "A parcel is lost.")
    lab.reviews(run)
    page = visit(f"/reviews?run={run}", role="reviewer")
    expect(page.get_by_role("article").get_by_text("Refund <i>all</i>?")).to_be_visible()
    press(page, "Answer")
    field(page, "Your answer", "combobox").select_option("half")
    press(page, "Send the answer")
    assert lab.wait(run).output == "half"
