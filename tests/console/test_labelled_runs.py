"""Labels and partial outcomes on the pages."""

import uuid

import pytest
from console.browsing import expect_accessible, expect_status, field, open_start, press
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

EACH = "agents: [work]\nsteps: [{id: each, agent: work, for_each: '${{ input }}', on_failure: continue}]"


def test_labels_and_failed_tasks_lead_from_stats_to_the_rerun_of_one_task(lab, visit):
    team, customer = lab.team(EACH), f"<b>a=&{uuid.uuid4().hex[:6]}"
    partial = lab.run(team, ["bad 1", "b", "bad 2"], labels={"customer": customer}).run_id
    lab.run(team, ["a"], labels={"customer": customer})
    lab.run(team, ["a"])

    page = visit(f"/stats?team={team}")
    expect(page.locator(".tiles")).to_contain_text("0 failed, 1 partial")
    field(page, "Grouping", "combobox").select_option("customer")
    expect(page.locator(".listing", has_text="(none)")).to_be_visible()
    expect_accessible(page)
    field(page, customer, "link").click()
    rows = page.locator(".runs tbody tr")
    expect(rows).to_have_count(2)
    field(page, "Status", "combobox").select_option("partial")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("2 tasks failed")
    expect_accessible(page)

    page.goto(f"/runs/{partial}?task=each.0")
    expect(page.locator(".run-head .partial")).to_have_text("2 tasks failed")
    lab.mark("fixed")
    page.get_by_label("Actions on this task").click()
    press(page, "Rerun only this task")
    press(page.get_by_role("dialog"), "Rerun")
    expect(page.locator(".run-head .partial")).to_have_text("1 task failed")
    field(page, f"customer={customer}", "link").click()
    expect(rows).to_have_count(2)


def test_a_run_is_started_with_labels(lab, visit):
    team = lab.team("agents: [same]")
    page = visit("/runs", width=390)
    dialog = open_start(page, team)
    dialog.get_by_text("Options", exact=True).click()
    field(dialog, "Labels").fill("acme")
    press(dialog, "Start")
    expect(dialog).to_contain_text('"acme" is not a label')
    expect_accessible(page)
    field(dialog, "Labels").fill("customer = acme\n\nplan=a=b")
    press(dialog, "Start")
    expect_status(page, "Succeeded")
    expect_accessible(page)
    field(page, "customer=acme", "link").click()
    expect(field(page, "Remove the filter Label: customer=acme", "link")).to_be_visible()
    expect_accessible(page)
    assert lab.do.runs(team=team)[0].labels == {"customer": "acme", "plan": "a=b"}
