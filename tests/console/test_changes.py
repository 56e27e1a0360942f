"""The console shows what calls, tasks and runs have done to files."""

from console.browsing import press
from playwright.sync_api import expect
from workdirs.coding import bash, coder, edit, folder, plays

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_diff_is_reviewed_and_a_line_leads_to_its_call(lab, visit):
    plays(lab, edit("line 7\n", f"{MARKUP}\n", call_reason="Seven was wrong."), bash("echo new > '<b>.txt'"))
    run = lab.start(coder(lab, folder(lab), "steps: [{id: fix, agent: coder, review: always}]"))
    page = visit(f"/reviews/{lab.reviews(run)[0].review_id}")
    expect(page.locator(".file-change > summary code")).to_have_text(["<b>.txt", "poem.txt"])
    expect(page.locator('.line[data-mark="added"]').last).to_have_text(f"7+{MARKUP}")
    press(page, "Approve")
    lab.wait(run)

    page.goto(f"/runs/{run}?task=fix")
    expect(page.locator(".call .file-change > summary code")).to_have_text(["poem.txt", "<b>.txt"])
    page.goto(f"/runs/{run}")
    page.get_by_role("link", name="Changes").click()
    page.get_by_title("Which call wrote poem.txt:7?").click()
    expect(page.locator(".pane")).to_contain_text("written by a call of edit")
    expect(page.locator(".pane")).to_contain_text("Seven was wrong.")
