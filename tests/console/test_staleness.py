"""A page that cannot keep up says so, and catches up by itself."""

import signal
import uuid

import pytest
from console.browsing import expect_accessible, expect_status, field, press, row
from console.served import Console
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_a_frozen_console_is_noticed_on_every_page(lab, visit):
    run = lab.start("summed", {"names": ["slow-frozen"]})
    with Console(lab) as console:
        paths = (f"/runs/{run}?task=work.0", "/runs", "/reviews", "/stats", "/diff")
        page, *others = pages = [visit(path, at=console) for path in paths]
        expect(page.locator(".pane .title .pill")).to_have_text("Running")
        for other in others:
            expect(other.locator("h1")).to_be_visible()
        console.process.send_signal(signal.SIGSTOP)
        try:
            lab.do.cancel(run)
            press(page.locator(".run-head"), "Pause")
            expect(page.locator(".toast")).to_contain_text("Still waiting for the console")
            for one in pages:
                expect(one.locator("#connection")).to_contain_text("The console does not answer. This page is as of")
        finally:
            console.process.send_signal(signal.SIGCONT)
            lab.mark("slow-frozen")
        expect(page.locator(".toast")).to_contain_text("has already ended")
        expect_status(page, "Cancelled")
        expect(page.locator(".pane .title .pill")).to_have_text("Cancelled")
        for one in pages:
            expect(one.locator("#connection")).to_be_empty()


def test_what_failed_to_load_comes_back_by_itself(lab, visit):
    run = lab.run("summed", {"names": ["a"]}).run_id
    page = visit(f"/runs/{run}")
    expect(page.locator(".output")).to_be_visible()
    for open_it, failed, shown in (
        (row(page, "work.0").click, page.locator(".pane .empty"), page.get_by_role("heading", name="work.0")),
        (field(page, "Stats", "link").click, page.locator(".empty"), page.get_by_role("table", name="By agent")),
    ):
        page.context.set_offline(True)
        open_it()
        expect(failed).to_contain_text("does not answer")
        expect(page.locator("#connection")).to_contain_text("Reconnecting")
        expect_accessible(page)
        page.context.set_offline(False)
        expect(shown).to_be_visible()
        expect(page.locator("#connection")).to_be_empty()


def test_a_searched_list_goes_on_updating(lab, visit):
    word = uuid.uuid4().hex
    page = visit(f"/runs?text={word}")
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    lab.start("summed", {"names": [word]})
    expect(page.locator("tbody tr")).to_contain_text("Succeeded")
