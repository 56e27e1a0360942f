"""An eval's report and the plot of `calibrate`, in a browser."""

import pytest
from console.browsing import expect_accessible
from evals.moderating import NEW, classifier, evaluate, moderation, review_all
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
def test_a_regression_leads_to_its_diff_and_thresholds_are_plotted(lab, visit):
    team, lab.model.script = moderation(lab), classifier(doubted={0, 1, 2}, old={1}, new={2, 4})
    review_all(lab, lab.start(team, list(range(6))), 3)
    page = visit("/evals", role="viewer", width=390)
    expect(page.locator("main .card")).to_be_visible()
    run = evaluate(lab, team, agent="classifier", candidates=[{"model": NEW, "name": MARKUP}]).run_id

    expect(page.get_by_role("link", name=run)).to_be_visible()  # with no reload
    expect_accessible(page)
    page.get_by_role("link", name=run).click()
    expect(page.get_by_role("table", name="Candidates").locator("tbody td:first-child b")).to_have_text(
        ["record", MARKUP]
    )
    expect(page.locator(".difference")).to_contain_text("Too few cases to tell")
    expect(page.locator(".notable .pill")).to_have_text(["Regression", "Changed", "Improvement"])
    expect_accessible(page)
    page.locator(".notable a").first.click()
    expect(page.locator(".trial tr.differs :is(del, ins)")).to_have_text(["allow", "remove"])
    expect_accessible(page)
    page.get_by_role("link", name="Open", exact=True).last.click()
    expect(page.locator(".pane")).to_contain_text("post 2")

    page.goto(f"/calibrate?team={team}&agent=classifier")
    expect(page.locator(".plot title", has_text="Below 0.7. To people")).to_have_text("Below 0.7. To people: 50%")
    expect(page.locator("main")).to_contain_text("Nobody has reviewed 3 of the outputs")
    expect_accessible(page)
