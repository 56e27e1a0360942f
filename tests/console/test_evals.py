"""An eval's report and the plot of `calibrate`, in a browser."""

import pytest
from console.browsing import expect_accessible, field, overflowing
from evals.moderating import NEW, classifier, evaluate, moderation, review_all
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_a_regression_leads_to_its_diff_and_thresholds_are_plotted(lab, visit):
    team, lab.model.script = moderation(lab), classifier(doubted={0, 1, 2}, old={1}, new={2, 4})
    review_all(lab, lab.start(team, list(range(6))), 3)
    page = visit("/evals", role="viewer", width=390)
    expect(page.locator("main .card")).to_be_visible()
    run = evaluate(lab, team, id="ev1", agent="classifier", candidates=[{"model": NEW, "name": MARKUP}]).run_id

    expect(page.get_by_role("link", name=run)).to_be_visible()  # with no reload
    assert not overflowing(page.locator(".table"))
    expect_accessible(page)
    page.get_by_role("link", name=run).click()
    expect(page.get_by_role("table", name="Candidates").locator("tbody td:first-child b")).to_have_text(
        ["record", MARKUP]
    )
    expect(page.locator(".difference")).to_contain_text("Too few cases to tell")
    expect(page.locator(".notable .pill")).to_have_text(["Regression", "Changed", "Improvement"])
    assert not overflowing(page.locator(".table"))
    status = visit(f"/evals/{run}", width=390).locator(".heading .grow")  # an operator has one more button beside it
    assert status.evaluate("status => status.scrollWidth <= status.clientWidth")
    expect_accessible(page)
    page.locator(".notable a").first.click()
    expect(page.locator(".trial tr.differs :is(del, ins)")).to_have_text(["remove", "allow"])
    expect_accessible(page)
    page.get_by_role("link", name="Open", exact=True).last.click()
    expect(page.locator(".pane")).to_contain_text("post 2")

    page.goto("/calibrate")
    field(page, "Team", "combobox").select_option(team)
    field(page, "Agent", "combobox").select_option("classifier")
    expect(page.locator(".plot title", has_text="Below 0.7. To people")).to_have_text("Below 0.7. To people: 50%")
    expect(page.locator("main")).to_contain_text("Nobody has reviewed 3 of the outputs")
    expect(page.get_by_role("table", name="Thresholds").locator("tbody td:first-child")).to_have_text(
        ["0", "0.45", "0.7 now", "0.95"]
    )
    assert not overflowing(page.locator(".table"))
    expect_accessible(page)
    lab.run(team, [4])
    expect(page.locator("main")).to_contain_text("Nobody has reviewed 4 of the outputs")  # with no reload
