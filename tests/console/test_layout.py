"""What a page has to say can be read: nothing is cut off, covered or out of sight."""

import pytest
from console.browsing import REASONING, expect_accessible, field, overflowing, press, row
from lab import until
from playwright.sync_api import expect
from workdirs.coding import bash, coder, edit, folder, plays

pytestmark = pytest.mark.slow

DEEP = """
agents: [same]
steps:
  - id: quarter
    steps:
      - id: region
        steps:
          - id: branch
            steps: [{id: reconcile_the_ledger, agent: same, input: "${{ input }}"}]
"""


@pytest.mark.parametrize("width", [390, 1400])
def test_deep_tasks_keep_their_names_while_a_figure_is_traced(lab, visit, width):
    run = lab.run(lab.team(DEEP), "It is 4817.25.").run_id
    page = visit(f"/runs/{run}?why=4817.25", width=width)
    expect(row(page, "quarter/region/branch/reconcile_the_ledger")).to_have_attribute("data-trace", "path")
    for name in page.locator(".rows .label b").all():
        assert name.evaluate("b => b.getBoundingClientRect().right <= b.parentNode.getBoundingClientRect().right + 1")
    expect_accessible(page)


def test_long_lines_of_a_diff_and_of_a_command_fit_a_phone(lab, visit):
    plays(lab, edit("line 7\n", f"{REASONING[:200]}\n"), bash("cat poem.txt"))
    run = lab.run(coder(lab, folder(lab), "steps: [{id: fix, agent: coder}]")).run_id
    page = visit(f"/runs/{run}?task=fix", width=390)
    expect(page.locator('.line[data-mark="added"]')).to_contain_text(REASONING[:50])
    assert not overflowing(page.locator(".file-change .line"))
    printed = page.locator(".call", has_text="Tool bash").locator(".text", has_text="line 1")
    assert printed.bounding_box()["width"] > 280
    assert "mono" in printed.evaluate("text => getComputedStyle(text).fontFamily")


def test_a_conditional_review_reads_as_text_and_its_long_form_shows_its_button(lab, visit):
    step = "{id: check, agent: same, input: '${{ input }}', review: {when: '${{ output.invoice.total > 1000 }}'}}"
    invoice = {"total": 4817.25, "amounts": list(range(12))}
    run = lab.start(lab.team(f"agents: [same]\nsteps: [{step}]"), {"invoice": invoice})
    lab.reviews(run)
    page = visit(f"/reviews?run={run}")
    expect(page.locator(".review h2")).to_have_text(
        "Is this right? It meets the condition: output.invoice.total > 1000"
    )
    expect(page.locator(".inbox > a")).to_contain_text("total: 4817.25")
    page.get_by_role("button", name="Edit").click()
    expect(page.locator(".review [type=submit]")).to_be_in_viewport(ratio=1)
    press(page, "Close")
    lab.do.cancel(run)


def test_an_open_conversation_stays_at_its_end_when_its_pane_shrinks(lab, visit):
    lab.model.script = lambda ask: REASONING * 3
    run = lab.start(lab.team("agents: [{name: a, review: always}]"), "Sum the ledger.")
    until(lambda: lab.do.reviews(run))
    page = visit(f"/runs/{run}?task=a")
    expect(field(page, "Open reviews", "link")).to_be_visible()
    expect(field(page, "Decide it", "link")).to_be_attached()
    page.set_viewport_size({"width": 1400, "height": 650})
    expect(field(page, "Decide it", "link")).to_be_in_viewport(ratio=1)
    lab.do.cancel(run)
