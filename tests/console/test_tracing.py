"""Whatever can be selected in an output or an artifact can be traced."""

import pytest
from console.browsing import REASONING, expect_accessible, field, press
from playwright.sync_api import expect

from retinue.testing import Answer, Call

pytestmark = pytest.mark.slow

FACTS = "Growth was 73.9% on sales of 6,375.25 in the north."
REPORT = """# Report for 2024-Q1

Growth was **73.9%** on sales of 6,375.25 in the north.

We expect 1 more ship, says ada@example.org of the board.

- [Sales](https://example.org) rose
- Costs fell
"""
SELECT = """(root, [first, last]) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    const [from, to] = [first, last].map(text => nodes.find(node => node.data.includes(text)));
    getSelection().setBaseAndExtent(from, from.data.indexOf(first), to, to.data.indexOf(last) + last.length);
}"""


def test_any_selection_is_traced(lab, visit):
    turns = [Call("echo", value="go"), Call("write_artifact", name="notes.md", content=f"_{FACTS}_")]
    lab.model.script = lambda ask: turns[ask.turn - 1] if ask.turn < 3 else Answer(REPORT, REASONING)
    run = lab.run(lab.team("agents: [{name: a, tools: [echo, write_artifact]}]"), FACTS).run_id
    page = visit(f"/runs/{run}", "viewer")
    trace = page.get_by_role("region", name="Trace")
    expect(page.locator(".output .unsourced")).to_have_text(["1"])
    expect(page.locator(".masked")).to_contain_text("An operator can reveal it. Ask ")

    def expect_traced(text, origin):
        press(page, "Trace to its source")
        expect(trace.locator("h3 mark")).to_have_text(text)
        expect(trace.locator(".pill")).to_have_text(origin)
        expect(page.locator("[aria-busy]")).to_have_count(0)

    def close():
        press(page, "Close the trace")
        expect(trace).to_have_count(0)
        expect(page.locator(".output .unsourced")).to_have_text(["1"])

    by_model = "No source: a model wrote it"
    for first, last, text, origin in (
        ("Growth", "73.9%", "Growth was 73.9%", "From the input"),
        ("6,375", "6,375", "6,375.25", "From the input"),
        ("pect", "more sh", "expect 1 more ship", by_model),
        ("says", "the board", "says", by_model),  # across what is masked
        ("Sales", "Costs fell", "Sales rose", by_model),
    ):
        page.locator(".output").evaluate(SELECT, [first, last])
        expect_traced(text, origin)
        if first == "Sales":
            field(trace, "Costs fell", "link").click()
            expect(trace.locator("h3 mark")).to_have_text("Costs fell")
            expect(trace.locator(".pill")).to_have_text(by_model)
            expect_accessible(page)
        close()
    for paragraph, text in ((page.locator(".output p").first, FACTS), (page.locator(".output li").last, "Costs fell")):
        paragraph.click(click_count=3, position={"x": 12, "y": 8})
        expect_traced(text, "From the input" if text == FACTS else by_model)
        close()

    field(page, "Artifacts", "link").click()
    expect(page.locator(".prose em")).to_be_visible()
    page.locator(".prose").evaluate(SELECT, ["sales of", "6,3"])
    expect_traced("sales of 6,375.25", "From the input")
    expect(trace).to_contain_text("written to notes.md")
    expect(page.locator(".prose mark")).to_have_text("sales of 6,375.25")
