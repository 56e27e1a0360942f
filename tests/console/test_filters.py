"""Every filter that narrows a list is shown, and can be removed."""

import uuid

import pytest
from console.browsing import field
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def chips(page):
    return page.locator(".chip")


def test_an_agents_bar_and_row_lead_to_the_runs_of_its_own_team(lab, visit):
    lab.model.script = lambda ask: "Done."
    agent = f"twin_{uuid.uuid4().hex[:6]}"
    teams = [lab.team(f"agents: [{{name: {agent}}}]") for _ in range(2)]
    runs = [lab.run(team, "go").run_id for team in teams]
    page = visit(f"/stats?agent={agent}&since=1h", "viewer")
    expect(chips(page)).to_have_text(["Period: Last hour", f"Agent: {agent}"])
    in_table = page.get_by_role("table", name="By agent").locator("tr", has_text=teams[0]).get_by_role("link")
    bar = page.locator(".bars").first.get_by_role("link", name=teams[0])
    assert bar.get_attribute("href") == in_table.get_attribute("href")
    bar.click()
    expect(page.locator(".runs tbody a")).to_have_text(runs[:1])
    expect(chips(page)).to_have_text([f"Team: {teams[0]}", "Period: Last hour", f"Agent: {agent}"])
    expect(field(page, "Team", "combobox").locator("option", has_text=teams[1])).to_have_count(1)

    field(page, f"Remove the filter Team: {teams[0]}", "link").press("Enter")
    expect(page.locator(".runs tbody a")).to_have_text(runs[::-1])
    expect(field(page, "Team", "combobox")).to_have_value("")
    assert page.evaluate("document.activeElement.className") == "chips"

    page.goto(f"/stats?team={teams[1]}")
    page.locator(".plot").first.get_by_role("link").click()
    expect(page.locator(".runs tbody a")).to_have_text(runs[1:])
    expect(chips(page)).to_contain_text(["Team:", "Period: Since", "Before:"])
    field(page, "Remove all filters", "link").click()
    expect(chips(page)).to_have_count(0)


def test_a_run_lists_its_forks(lab, visit):
    run = lab.run("summed", {"names": []}).run_id
    forks = [lab.do.fork(run) for _ in range(4)][::-1]
    page = visit(f"/runs/{run}", "viewer")
    expect(page.locator(".facts div", has_text="Forks").get_by_role("link")).to_have_text([*forks[:3], "all forks"])
    field(page, "all forks", "link").click()
    expect(page.locator(".runs tbody a")).to_have_text(forks)
    expect(chips(page)).to_have_text([f"Forks of: {run}"])
    assert f"forks: {forks[0]}" in lab.cli("show", run).stdout
