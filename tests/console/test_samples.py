"""Each sample team is started, reviewed and traced at a phone's width, by keyboard alone, with no JSON typed."""

import pytest
from console.browsing import REASONING, expect_accessible, expect_status, field, row, tab_to
from console.served import Console
from lab import ROOT, open_lab
from playwright.sync_api import expect
from sample.test_fix import model as fixer
from sample.test_invoice_intake import read_invoice
from sample.test_support_case import desk
from sample.test_teams import reporter
from sample.test_weekly_report import office

from retinue.testing import Answer, Call

pytestmark = pytest.mark.slow

SAMPLES = ROOT / "samples"


@pytest.fixture(scope="module")
def samples(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, source=ROOT) as lab:
        lab.start_ready_worker()
        with Console(lab) as console:
            yield lab, console


class Keyboard:
    """A person with no pointer."""

    def __init__(self, page):
        self.page = page

    def press(self, name, role="button", scope=None):
        target = field(scope or self.page, name, role)
        expect(target).to_be_enabled()
        tab_to(target).press("Enter")

    def type(self, name, text, role="textbox"):
        tab_to(field(self.page, name, role)).type(text)

    def upload(self, name, *paths):
        with self.page.expect_file_chooser() as chooser:
            self.press(name)
        with self.page.expect_response("**/api/uploads"):
            chooser.value.set_files(paths)
        expect(self.page.locator("dialog [aria-busy]")).to_have_count(0)

    def open_review(self):
        self.press("Open reviews", "link")
        tab_to(self.page.locator(".inbox > a").first).press("Enter")
        expect(self.page.get_by_role("article")).to_be_focused()
        expect_accessible(self.page)

    def approve(self):
        self.open_review()
        self.press("Approve")
        self.press("Back to the run", "link")


def moderator(ask):
    if not ask.prompt.startswith("Judge"):
        return "No post was removed."
    return Answer({"verdict": "allow"}, REASONING, 0.4 if FIRST_POST in ask.prompt else 0.9)


def lead(ask):
    return Call("grep", pattern="revenue", ignore_case=True) if ask.turn == 1 else "Revenue is in the review of 2023."


def help_customer(keys):
    keys.press("Send the message")
    keys.type("Message", "It is 1042")
    keys.press("Send", scope=keys.page.get_by_role("dialog"))
    keys.open_review()
    keys.press("Answer")
    keys.type("Your answer", "Y", "combobox")
    keys.press("Send the answer")
    keys.press("Back to the run", "link")


FIRST_POST = (SAMPLES / "posts.csv").read_text().splitlines()[1][-20:-2]
CASES = {
    # The model, what is filled in, what the run needs of a person, and a text of its output.
    "report": (reporter, lambda keys: keys.type("passages", "2"), None, "2023"),
    "briefing": (lead, lambda keys: keys.type("topic", "revenue"), None, "2023"),
    "fix": (fixer, lambda keys: None, None, "quantity >= BULK_FROM"),
    "moderation": (
        moderator,
        lambda keys: keys.upload("Upload a table for posts", SAMPLES / "posts.csv"),
        Keyboard.approve,
        "No post was removed",
    ),
    "support_case": (
        desk,
        lambda keys: keys.type("customer", "ada") or keys.type("message", "Where is my parcel?"),
        help_customer,
        "1042",
    ),
    "invoice_intake": (
        read_invoice,
        lambda keys: keys.upload("Upload files for files", *sorted((SAMPLES / "invoices").iterdir())),
        Keyboard.approve,
        "4817.25",
    ),
    "weekly_report": (
        lambda ask: office(ask) if "Say whether" not in ask.instructions else {"ok": False, "notes": "Louder."},
        lambda keys: keys.upload("Upload a table for routes", SAMPLES / "weeks/week-11.csv"),
        Keyboard.approve,
        "15820",
    ),
    "polish": (office, lambda keys: keys.type("brief", "On these findings: pier 2 is open"), None, "pier 2"),
}


def test_every_sample_has_a_case():
    assert {path.stem for path in (ROOT / "workflows").glob("[a-z]*.*")} == CASES.keys()


@pytest.mark.parametrize("team", CASES)
def test_a_sample_needs_no_json_and_no_pointer(samples, visit, team):
    (lab, console), (script, fill_in, help_it, traced) = samples, CASES[team]
    lab.model.script = script
    page = visit("/runs", at=console, width=390)
    keys = Keyboard(page)
    keys.press("Start a run", scope=page.locator(".heading"))
    picker = field(page.get_by_role("dialog"), "Team", "combobox")
    tab_to(picker).type(team)
    expect(picker).to_have_value(team)
    fill_in(keys)
    expect_accessible(page)
    keys.press("Start")
    if help_it:
        help_it(keys)
    expect_status(page, "Succeeded")
    expect(page.locator(".output")).to_contain_text(traced)
    keys.type("Text to trace", f"{traced}\n", "searchbox")
    trace = page.get_by_role("region", name="Trace")
    expect(trace.locator(".hops li").first).to_be_visible()
    expect(trace).to_be_focused()
    expect_accessible(page)


@pytest.mark.parametrize(("width", "theme"), [(1400, "light"), (390, "dark")])
def test_no_page_has_a_serious_violation(samples, visit, width, theme):
    lab, console = samples
    lab.model.script = fixer
    fixed = lab.run("fix").run_id
    assert lab.do.summary(fixed).status == "succeeded"
    lab.model.script = office
    looped = lab.run("polish", {"brief": "On these findings: pier 2 is open"}).run_id
    page = visit("/sign-in", None, at=console, width=width)
    page.emulate_media(color_scheme=theme)
    expect_accessible(page)
    page.get_by_label("Token", exact=True).fill(console.tokens["operator"])
    page.keyboard.press("Enter")
    page.wait_for_url(f"{console.url}/")
    tabs = [f"/runs/{fixed}?task=fix&tab={tab}" for tab in ("calls", "attempts", "definition", "events", "changes")]
    tabs += [f"/runs/{fixed}?tab={tab}" for tab in ("input", "artifacts", "events")]
    lists = ("/runs?since=7d", "/reviews", "/reviews?show=decided", "/stats", f"/diff?a={fixed}&b={looped}")
    for path in (*lists, "/runs/absent", *tabs, f"/runs/{looped}"):
        page.goto(path)
        expect(page.locator("main .page > :not(.loading)").first).to_be_visible()
        expect_accessible(page)
    expect(row(page, "rounds/critic.3")).to_be_visible()
