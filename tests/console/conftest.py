import os
import time

import pytest
from console.chromium import find
from console.served import Console
from playwright.sync_api import expect, sync_playwright

_PATIENCE = 90_000
"""Milliseconds. It only keeps a broken test from hanging."""


@pytest.fixture(scope="session")
def console(shared_lab):
    with Console(shared_lab) as served:
        yield served


@pytest.fixture(scope="module")  # while Playwright is open, its event loop shuts out the async tests of other modules
def browser():
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        if not (program := find(playwright)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no Chromium. `make test` installs one.")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def visit(browser, console):
    """Opens a path, signed in with a role. An uncaught error or a request to any other site fails the test.

    With `still`, the page's clock moves only by `page.clock.run_for`.
    """
    contexts, faults = [], []

    def open_page(path, role="operator", at=console, width=1400, still=False, zone=None):
        viewport = {"width": width, "height": 850}
        contexts.append(context := browser.new_context(base_url=at.url, viewport=viewport, timezone_id=zone))
        context.set_default_timeout(_PATIENCE)
        if role:
            assert context.request.post("/api/sign-in", data={"token": at.tokens[role]}).ok
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda sent: at.url in sent.url or faults.append(sent.url))
        if still:
            page.clock.pause_at(time.time() + 600)
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
