"""The console shows the earlier calls that a call may repeat, and marks the calls that were replayed."""

import pytest
from console.browsing import field, press
from playwright.sync_api import expect

MAILS = "steps: [{id: mail, tool: send_mail, for_each: '${{ input }}', input: {to: '${{ item }}'}}]"


@pytest.fixture
def forked(lab, visit):
    """Mails some, forks the run to mail another, and opens the review that asks about that."""

    def open_review(before, after, **options):
        origin = lab.run(lab.team(MAILS), before).run_id
        fork = lab.do.fork(origin, input=[after])
        page = visit(f"/reviews/{lab.reviews(fork)[0].review_id}", **options)
        expect(page.locator(".earlier").first).to_be_visible()
        return origin, fork, page

    return open_review


def rows(scope):
    return [row.locator("th, td").all_inner_texts() for row in scope.locator(".comparison tr").all()]


@pytest.mark.parametrize(
    ("button", "mailed", "outcome"),
    [
        ("Approve", ["desk one", "desk two"], "Approved by"),
        pytest.param("Reject", ["desk one"], "Rejected by", marks=pytest.mark.slow),
    ],
)
def test_a_possible_repeat_is_shown_beside_the_earlier_call(lab, forked, button, mailed, outcome):
    origin, fork, page = forked(["desk one"], "desk two", role="reviewer")
    earlier = page.locator(".earlier")
    assert rows(earlier) == [["", "Earlier call", "This call"], ["to", "desk one", "desk two"]]
    assert earlier.locator("del, ins").all_inner_texts() == ["one", "two"]
    assert "sent to desk one" in earlier.inner_text() and origin in earlier.get_by_role("link").get_attribute("href")
    expect(page.locator(".inbox")).to_contain_text("Possible repeat")
    for _ in range(1 + (button == "Reject")):
        press(page, button)
    expect(page.locator(".toast")).to_contain_text(outcome)
    lab.wait(fork)
    assert lab.marks("mail") == mailed


@pytest.mark.slow
def test_the_same_act_is_not_done_again_and_is_shown_as_replayed(lab, forked):
    origin, fork, page = forked(["desk one"], "desk two")
    press(page, "It is the same act")
    expect(page.locator("form")).to_contain_text("sent to desk one")
    kind = field(page, "Kind of value for Another result to go on with (optional)", "combobox")
    kind.select_option(label="Nothing")
    press(page, "It is the same act")
    expect(page.get_by_role("alert")).to_contain_text("cannot be null")
    kind.select_option(label="Text")
    press(page, "It is the same act")
    assert (lab.wait(fork).output, lab.marks("mail")) == (["sent to desk one"], ["desk one"])

    page.goto(f"/runs/{fork}?task=mail.0")
    call = page.locator(".call")
    expect(call.locator("summary").first).to_contain_text("Replayed")
    expect(page.locator(".pane")).to_contain_text("Confirmed as a repeat by")
    assert rows(call)[1:] == [["to", "desk one", "desk two"]]
    call.get_by_role("link").click()
    expect(page.locator(".run-head")).to_contain_text(origin)
    expect(call).to_contain_text("sent to desk one")
    assert "Replayed" not in call.inner_text()


@pytest.mark.slow
def test_of_many_earlier_calls_the_likeliest_are_shown_and_the_rest_counted(forked):
    *_, page = forked([f"desk {number}" for number in range(7)], "desk 4 again", width=390)
    assert page.locator(".earlier").count() == 5
    assert rows(page.locator(".earlier").first)[1] == ["to", "desk 4", "desk 4 again"]
    expect(page.get_by_role("article")).to_contain_text("Not shown: 2 more calls")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.slow
def test_values_that_look_alike_only_when_masked_are_flagged_until_revealed(forked):
    *_, page = forked(["ann@example.org"], "bob@example.org")
    expect(page.locator(".earlier")).to_contain_text("masked, so it may differ")
    assert "example.org" not in page.locator("main").inner_text()
    press(page, "Reveal")
    expect(page.locator(".earlier").locator("del, ins")).to_have_text(["ann", "bob"])


@pytest.mark.slow
def test_a_call_that_its_key_replayed_shows_the_arguments_that_were_really_used(lab, visit):
    team = lab.team(MAILS + "\neffect_keys: {send_mail: '${{ args.to[4:] }}'}")  # one mail for each domain
    origin = lab.run(team, ["ann@example.org"]).run_id
    fork = lab.wait(lab.do.fork(origin, input=["bob@example.org"])).run_id
    page = visit(f"/runs/{fork}?task=mail.0")
    call = page.locator(".call")
    expect(call.locator("summary").first).to_contain_text("Replayed")
    expect(call).to_contain_text("masked, so it may differ")
    press(page.locator(".run-head"), "More actions")
    press(page, "Reveal masked text")
    expect(call.locator("del, ins")).to_have_text(["ann", "bob"])
    assert lab.marks("mail") == ["ann@example.org"]


@pytest.mark.slow
def test_an_earlier_call_whose_run_is_forgotten_is_named_and_takes_a_result(lab, visit):
    team = lab.team(MAILS + "\neffect_keys: {send_mail: {key: '${{ args.to }}', scope: project}}")
    origin = lab.run(team, ["attic"]).run_id
    lab.history(origin)
    lab.cli("forget", origin, "--yes")
    later = lab.start(team, ["attic"])
    page = visit(f"/reviews/{lab.reviews(later)[0].review_id}")
    expect(page.locator(".earlier")).to_contain_text("not on record here")
    assert origin in page.locator(".earlier").inner_text() and "attic" in page.locator(".proposal").inner_text()
    press(page, "It is the same act")
    field(page, "The result to go on with (optional)").fill("long ago")
    press(page, "It is the same act")
    assert (lab.wait(later).output, lab.marks("mail")) == (["long ago"], ["attic"])
