"""A decision applies only to what the person had time to see, with the values that they saw.

The page's clock stands still unless a test moves it, so no result depends on how fast the machine is.
"""

import pytest
from console.browsing import field, press
from lab import until
from playwright.sync_api import expect

ADDRESS = "buyer@example.org"
REFUND = {"amount": 120.5, "to": ADDRESS, "note": "Late."}
DRAFTS = "steps: [{id: draft, agent: same, review: always, for_each: '${{ input }}'}]\nagents: [same]"


class Inbox:
    """The inbox of one run, once that many reviews are open."""

    def __init__(self, lab, visit, run, count=1, **options):
        self.lab, self.run, self.reviews = lab, run, lab.reviews(run, count)
        self.page = visit(f"/reviews?run={run}", still=True, **options)
        self.card = self.page.get_by_role("article")
        self.sent = []
        self.page.on("request", lambda sent: sent.url.endswith("/decision") and self.sent.append(sent.post_data_json))
        expect(self.page.locator(".inbox > a")).to_have_count(count)

    def shows(self, index):
        """Waits until that review is on the screen, and the page has noticed."""
        expect(self.card.get_by_role("link", name=self.reviews[index].task_key, exact=True)).to_be_visible()
        self.card.evaluate("card => new Promise(seen => new IntersectionObserver(seen).observe(card)).then(() => {})")

    def wait(self, milliseconds):
        self.page.clock.run_for(milliseconds)

    def read(self, index=0):
        self.shows(index)
        self.wait(1000)

    def poll_until(self, text):
        until(lambda: self.wait(3000) or text in self.card.inner_text())

    def decisions_sent(self):
        self.page.evaluate("fetch('/api/me').then(() => {})")  # any earlier request has been reported by then
        return [body["decision"] for body in self.sent]

    def centre_of(self, name):
        box = self.card.get_by_role("button", name=name, exact=True).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def compared(self, scope=None):
        """The rows of a comparison that are marked as differing."""
        rows = (scope or self.card).locator(".comparison .differs")
        expect(rows.first).to_be_visible()
        return [row.locator("th, td").all_inner_texts() for row in rows.all()]


@pytest.fixture
def refunds(lab, visit):
    def open_inbox(*proposals, **options):
        return Inbox(lab, visit, lab.start(lab.team(DRAFTS), list(proposals)), len(proposals), **options)

    return open_inbox


@pytest.fixture
def drafts(lab, visit):
    """Two reviews that can be sent back."""

    def open_inbox(**options):
        team = lab.team("""
            agents: [{name: writer, review: always}]
            steps: [{id: write, agent: writer, for_each: [a, b]}]
        """)
        lab.model.script = lambda ask: f"Dear {ADDRESS}"
        return Inbox(lab, visit, lab.start(team), 2, **options)

    return open_inbox


@pytest.mark.parametrize("by", ["click", "key"])
def test_approving_twice_or_many_times_in_a_row_decides_one_review(refunds, by):
    inbox = refunds(1, 2, 3)
    inbox.read()
    spot = inbox.centre_of("Approve")
    approve = {"click": lambda: inbox.page.mouse.click(*spot), "key": lambda: inbox.page.keyboard.press("a")}[by]
    approve()
    inbox.shows(1)
    for gap in (300, 450, 450, 450):
        inbox.wait(gap)
        approve()
        assert inbox.decisions_sent() == ["approve"]
    inbox.read(1)
    approve()
    inbox.shows(2)
    assert [review.review_id for review in inbox.lab.do.reviews(inbox.run)] == [inbox.reviews[2].review_id]


@pytest.mark.slow
def test_a_review_that_was_just_moved_to_takes_no_decision_by_key_or_form(refunds):
    inbox = refunds(1, 2)
    keyboard = inbox.page.keyboard
    inbox.read()
    keyboard.press("j")
    inbox.shows(1)
    for key in ("a", "r", "Control+Enter"):
        keyboard.press(key)
    assert inbox.decisions_sent() == []
    inbox.read(1)
    keyboard.press("Control+Enter")
    assert inbox.decisions_sent() == ["reject"]


@pytest.mark.slow
def test_the_second_half_of_a_double_click_does_not_press_a_button_that_the_first_has_put_there(refunds):
    inbox = refunds(1)
    inbox.read()
    press(inbox.card, "Reject")
    inbox.page.mouse.move(*inbox.centre_of("Reject"))
    inbox.page.mouse.down(click_count=2)
    inbox.page.mouse.up(click_count=2)
    assert inbox.decisions_sent() == []
    press(inbox.card, "Reject")
    assert inbox.decisions_sent() == ["reject"]


@pytest.mark.slow
def test_on_a_phone_the_wait_begins_when_the_review_is_opened(refunds):
    inbox = refunds(1, width=390)
    inbox.wait(2000)
    inbox.page.locator(".inbox > a").click()
    inbox.shows(0)
    inbox.page.mouse.click(*inbox.centre_of("Approve"))
    assert inbox.decisions_sent() == []


@pytest.mark.slow
def test_a_slow_answer_does_not_take_away_the_review_that_was_moved_to(refunds):
    inbox, held = refunds(1, 2, 3), []
    inbox.page.route("**/decision", lambda route: held.append(route))
    inbox.read()
    inbox.page.keyboard.press("a")
    inbox.page.keyboard.press("j")
    inbox.shows(1)
    held[0].continue_()
    expect(inbox.page.locator(".toast")).to_contain_text("Approved")
    assert inbox.reviews[1].review_id in inbox.page.url


def test_a_form_outlasts_a_colleagues_decision_and_its_letters_stay_text(lab, drafts):
    inbox = drafts()
    keyboard = inbox.page.keyboard
    inbox.read()
    keyboard.press("s")
    keyboard.type("Too formal, ")
    lab.do.decide(inbox.reviews[0].review_id, "approve", by="ann")
    inbox.poll_until("Approved by ann")
    for letter in "ja":
        keyboard.press(letter)
        inbox.wait(1500)
    keyboard.press("Control+Enter")
    assert inbox.decisions_sent() == []
    assert field(inbox.card, "What should it change?").input_value() == "Too formal, ja"
    assert "was not sent" in inbox.card.inner_text()
    press(inbox.card, "Close")
    expect(inbox.card.locator("footer button")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["the form never opened", "the form lost the focus"])
def test_text_that_misses_its_field_is_not_taken_for_shortcuts(lab, drafts, lost):
    inbox = drafts()
    inbox.read()
    if lost == "the form never opened":
        lab.do.decide(inbox.reviews[0].review_id, "approve", by="ann")
        inbox.poll_until("Approved by ann")
    inbox.page.keyboard.press("s")
    inbox.card.locator(".proposal").click()
    address = inbox.page.url
    for letter in "just a tad":
        inbox.page.keyboard.press(letter)
        inbox.wait(300)
    assert (inbox.page.url, inbox.decisions_sent()) == (address, [])


def test_a_draft_outlasts_reveal_another_review_another_page_and_back(lab, drafts):
    inbox = drafts()
    page, feedback = inbox.page, field(inbox.card, "What should it change?")
    press(inbox.card, "Send back")
    feedback.fill("Too formal")
    press(inbox.card, "Reveal")
    expect(inbox.card).to_contain_text(ADDRESS)
    assert feedback.input_value() == "Too formal"

    page.locator(".inbox > a").last.click()
    inbox.shows(1)
    assert (feedback.count(), page.locator(".inbox > a").first.get_by_text("Draft").count()) == (0, 1)
    page.go_back()
    inbox.shows(0)
    inbox.card.get_by_role("link", name=inbox.run).click()
    expect(page.locator(".run-head")).to_be_visible()
    page.go_back()
    inbox.read()
    assert feedback.input_value() == "Too formal"

    with page.expect_event("dialog") as leaving:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.evaluate("location.reload()")
    assert leaving.value.type == "beforeunload"
    press(inbox.card, "Send back")
    inbox.shows(1)
    assert lab.do.review(inbox.reviews[0].review_id).reason == "Too formal"


@pytest.mark.slow
def test_reveal_keeps_an_edit_and_unmasks_the_fields_that_it_left_alone(lab, refunds):
    inbox = refunds(REFUND)
    inbox.read()
    press(inbox.card, "Edit")
    field(inbox.card, "amount").fill("12.50")
    press(inbox.card, "Reveal")
    expect(inbox.card.locator(".proposal")).to_contain_text(ADDRESS)
    assert [field(inbox.card, name).input_value() for name in REFUND] == ["12.5", ADDRESS, "Late."]
    press(inbox.card, "Approve with this edit")
    assert lab.wait(inbox.run).output == [REFUND | {"amount": 12.5}]


def test_an_edit_that_would_be_sent_as_no_edit_is_refused(lab, visit):
    inbox = Inbox(lab, visit, lab.start(lab.team("steps: [{id: pay, tool: pay, input: {amount: 120}}]")))
    inbox.read()
    press(inbox.card, "Edit")
    press(inbox.card, "Edit as JSON")
    for text, error in (("", "cannot be empty or null"), ("1e999", "too large"), ("null", "cannot be empty or null")):
        field(inbox.card, "Arguments").fill(text)
        press(inbox.card, "Approve with this edit")
        assert inbox.decisions_sent() == []
        expect(inbox.card.get_by_role("alert")).to_contain_text(error)


@pytest.mark.slow
@pytest.mark.parametrize(("text", "output"), [('"5"', "5"), ("0", 0), (" 5 ", None)])
def test_an_edit_counts_if_its_value_differs(lab, refunds, text, output):
    inbox = refunds(5)
    inbox.read()
    press(inbox.card, "Edit")
    if '"' in text:
        press(inbox.card, "Edit as JSON")
    field(inbox.card, "Output").fill(text)
    press(inbox.card, "Approve with this edit")
    assert lab.wait(inbox.run).output == [5 if output is None else output]
    assert lab.do.review(inbox.reviews[0].review_id).output == output


def test_the_card_and_the_task_show_the_edit_that_was_approved(lab, refunds):
    inbox = refunds(REFUND, role="reviewer")
    page = inbox.page
    inbox.read()
    press(inbox.card, "Edit")
    field(inbox.card, "amount").fill("12.50")
    press(inbox.card, "Approve with this edit")
    expect(page.locator(".toast")).to_contain_text("pproved by")
    assert "Edited and approved by" in page.locator(".toast").inner_text()

    page.goto(f"/runs/{inbox.run}?task=draft.0")
    assert inbox.compared(page.locator(".pane .notice")) == [["amount", "120.5", "12.5"]]
    page.get_by_role("link", name="See the review").click()
    assert inbox.compared() == [["amount", "120.5", "12.5"]]
    assert inbox.card.get_by_role("columnheader").all_inner_texts() == ["Proposed", "Approved"]
    assert "Edited and approved by" in inbox.card.inner_text() and ADDRESS not in inbox.card.inner_text()


@pytest.mark.slow
def test_an_edit_deep_in_a_large_value_is_found(lab, refunds):
    rows = [{"no": number, "text": "in full"} for number in range(100)]
    inbox = refunds({"rows": rows, "gone": 1})
    rows[70]["text"] = "in part"
    lab.do.decide(inbox.reviews[0].review_id, "approve", output={"rows": rows})
    inbox.poll_until("pproved by")
    assert inbox.compared() == [["rows.70.text", "in full", "in part"], ["gone", "1", "Not given"]]
    assert (inbox.card.locator("ins").all_inner_texts(), inbox.card.locator("tbody tr").count()) == (["part"], 2)
    press(inbox.card, "Show all 102 fields (2 changed)")
    expect(inbox.card.locator("tbody tr")).to_have_count(102)


@pytest.mark.slow
def test_the_card_shows_the_result_that_a_reviewer_gave(lab, visit):
    run = lab.start("one", {"agent": "caller", "input": [{"tool": "send_mail", "to": "desk", "then": "raise"}]})
    inbox = Inbox(lab, visit, run)
    lab.do.decide(inbox.reviews[0].review_id, "happened", output="it arrived")
    inbox.poll_until("Confirmed as done")
    assert "it arrived" in inbox.card.inner_text()


@pytest.mark.slow
def test_a_fork_does_not_take_an_emptied_input_for_the_old_one(lab, visit):
    run = lab.run(lab.team("agents: [same]"), {"amount": 120}).run_id
    page = visit(f"/runs/{run}")
    press(page, "Fork")
    press(page, "Edit as JSON")
    field(page, "Input").fill("")
    with page.expect_request(lambda sent: "stream" in (sent.post_data or "")) as sent:
        press(page.get_by_role("dialog"), "Fork")
    assert sent.value.post_data_json["input"] is None
