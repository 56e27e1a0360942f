"""Finds things on a page as a person would: by their role and their name."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

SERIOUS = ("serious", "critical")
REASONING = (
    "The request names one quarter, and the ledger has entries for it under two headings. I added the lines of both, "
    "left out the two that were reversed in the following week, and compared the sum with the bank's statement. "
) * 6
"""As long as a model's really is."""


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def field(scope, name, role="textbox"):
    """By role and whole name. A part of a label may also match a chart or a hint that is drawn a moment later."""
    return scope.get_by_role(role, name=name, exact=True)


def tab_to(target):
    """Presses Tab until the target has the focus, and fails if the keyboard cannot reach it."""
    expect(target).to_be_visible()
    for _ in range(150):
        if target.evaluate("node => node === document.activeElement"):
            return target.page.keyboard
        target.page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def expect_accessible(page):
    """The page, once it has loaded, fits its window, and axe-core finds nothing serious in it."""
    expect(page.locator(".loading, [aria-busy]")).to_have_count(0)
    found = Axe().run(page).response["violations"]
    serious = [
        (rule["id"], node["html"][:200]) for rule in found for node in rule["nodes"] if node["impact"] in SERIOUS
    ]
    assert not serious, "\n".join(map(str, serious))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def overflowing(locator):
    """The texts of those elements whose content is larger than they are."""
    return locator.evaluate_all(
        """all => all.filter(one => one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight + 1)
            .map(one => one.textContent)"""
    )


def expect_status(page, status):
    expect(page.locator(".run-head .title .pill")).to_have_text(status)


def row(page, key):
    return page.locator(f'[role=treeitem][data-key="{key}"]')


def open_start(page, team):
    """Opens the dialog that starts a run, and chooses the team."""
    press(page.locator(".heading"), "Start a run")
    field(page.get_by_role("dialog"), "Team", "combobox").select_option(team)
    return page.get_by_role("dialog")
