"""Server-sent events, and text and hints in the browser."""

import json
import sys

import pytest
from console.browsing import field, press
from console.served import Console
from lab import Hold
from listening import held_at
from playwright.sync_api import expect

WRITER = "agents: [{name: writer, instructions: Write., backoff: {initial: 10ms}}]"
LETTER = "Dear <b>Ann</b>, write to ann@example.org today. Then wait here. Yours, Bo"


def messages(response):
    """The fields of each server-sent event."""
    message = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            message[name] = json.loads(value) if name == "data" else value
        elif message:
            yield message
            message = {}


def test_a_stream_that_is_cut_resumes_by_its_last_event_id(lab, console):
    hold = Hold()
    lab.model.script = lambda ask: held_at("wait here", hold, LETTER)
    started = console.operator.post("/api/runs", json={"team": lab.team(WRITER), "input": "go", "stream": True})
    path, first = f"/api/runs/{started.json()['run_id']}/stream", []
    with console.viewer.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for message in messages(response):
            first.append(message)
            if message["event"] == "text":
                break
    hold.release()
    *rest, end = messages(console.viewer.get(path, headers={"Last-Event-ID": first[-1]["id"]}))
    assert [*first, *rest, end] == list(messages(console.viewer.get(path)))
    assert "".join(m["data"]["text"] for m in first + rest if m["event"] == "text") == lab.client.mask(LETTER)
    assert (rest[-1]["data"]["event"]["event_type"], end["event"]) == ("run_finished", "end")
    assert console.viewer.get(path, headers={"Last-Event-ID": rest[-1]["id"]}).status_code == 204
    assert console.viewer.get(path, headers={"Last-Event-ID": "x"}).status_code == 400
    assert console.viewer.get("/api/runs/none/stream").status_code == 404


@pytest.mark.slow
def test_a_stream_ends_when_its_token_is_revoked_or_the_console_stops(lab):
    run = lab.start("summed", {"names": ["slow"]})
    with Console(lab) as console:
        for client, end in [
            (console.viewer, lambda: lab.do.revoke_token(console.names["viewer"])),
            (console.operator, console.process.terminate),
        ]:
            with client.stream("GET", f"/api/runs/{run}/stream") as response:
                end()
                assert {message["event"] for message in messages(response)} <= {"event"}
    lab.mark("slow")


def test_text_appears_while_it_is_written_and_a_hint_changes_the_next_request(lab, visit):
    hold, team = Hold(), lab.team(WRITER)
    lab.model.script = lambda ask: held_at("wait here", hold, LETTER) if ask.turn == 1 else "Kjære Ann"
    page = visit("/runs")
    press(page.locator(".heading"), "Start a run")
    field(page.get_by_role("dialog"), "Team", "combobox").select_option(team)
    press(page, "Start")
    writing = page.get_by_role("region", name="Being written")
    expect(writing).to_contain_text("Dear <b>Ann</b>, write to [email] today.")
    writing.get_by_role("link", name="writer").click()
    expect(field(page, "Hint")).to_be_visible()
    expect(writing).to_contain_text("Dear <b>Ann</b>, write to [email] today.")
    expect(writing).not_to_contain_text("Yours")

    field(page, "Hint").fill("In Norwegian, please.")
    page.keyboard.press("Enter")
    expect(page.get_by_text("It waits for the next model call.")).to_be_in_viewport()
    assert len(lab.model.asks) == 1
    hold.release()
    expect(page.locator(".run-head .title .pill")).to_have_text("Succeeded")
    assert "In Norwegian, please." in lab.model.asks[1].news[-1]
    expect(page.locator(".call", has_text="Hint from operator-")).to_contain_text("In Norwegian, please.")
    expect(page.locator(".pane .box").last).to_contain_text("Kjære Ann")
    expect(page.locator(".draft, .hint-box")).to_have_count(0)


@pytest.mark.slow
def test_a_retry_takes_its_text_off_the_page_and_a_viewer_has_no_box(lab, visit):
    first, second = Hold(), Hold()

    def break_off():
        first()
        raise ConnectionResetError

    replies = iter([held_at("and more", break_off, "A wrong start and more")])
    lab.model.script = lambda ask: next(replies, held_at("wait here", second, LETTER))
    page = visit(f"/runs/{lab.start(lab.team(WRITER), 'go', stream=True)}?task=writer", role="viewer")
    writing = page.get_by_role("region", name="Being written")
    expect(writing).to_contain_text("A wrong start")
    first.release()
    expect(writing).to_contain_text("Dear")
    expect(writing).not_to_contain_text("wrong")
    expect(field(page, "Hint")).to_have_count(0)
    second.release()


@pytest.mark.slow
def test_a_wrapped_run_is_offered_no_rerun_or_fork(lab, visit):
    lab.cli("wrap", "--id", "wrapped-and-failed", "--", sys.executable, "-c", "raise SystemExit(1)", status=1)
    page = visit("/runs/wrapped-and-failed?task=command")
    press(page, "Actions on this task")
    expect(page.get_by_role("button", name="Mark as wrong")).to_be_visible()
    assert [text for text in page.locator("button").all_text_contents() if "Rerun" in text or "Fork" in text] == []
