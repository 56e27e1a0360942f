"""Takes the picture in the README: `pytest tests/console/picture.py`. The run is real, and its model is scripted."""

import time

from console.browsing import field
from console.served import Console
from lab import ROOT
from playwright.sync_api import expect

from retinue.testing import Call, Reply

TEAM = """
    allow: {folders: [samples/documents]}
    agents:
      - {name: lead, instructions: Lead., delegates: [researcher]}
      - {name: researcher, instructions: Research., tools: [read]}
      - {name: checker, instructions: Check.}
      - {name: writer, instructions: Write.}
    steps:
      - {id: research, agent: lead}
      - {id: check, agent: checker, after: research, for_each: [figures, dates, names, units], key: "${{ item }}"}
      - {id: write, agent: writer, after: check, prompt: "${{ steps.research }}"}
"""
DOCUMENTS = ("annual-review-2022.md", "annual-review-2023.md", "fleet.txt")
BRIEF = "## Harbourlight in 2023\n\nRevenue reached **48.6 million** euros. Freight grew by 37%."


def test_take_the_picture(new_lab, visit):
    faults = []

    def script(ask):
        time.sleep(0.6)  # so that the waterfall has bars to show
        if "Research." in ask.instructions:
            if ask.turn == 1:
                return Call("read", path=f"samples/documents/{ask.prompt}")
            if ask.prompt == "fleet.txt" and faults:
                return faults.pop()
            return "Revenue was 48.6 million euros." if "2023" in ask.prompt else "Nothing on revenue in that year."
        if "Lead." in ask.instructions:
            delegations = [Call("delegate", agent="researcher", input=name) for name in DOCUMENTS]
            return delegations if ask.turn == 1 else "Revenue in 2023 was 48.6 million euros."
        return BRIEF if "Write." in ask.instructions else "It holds."

    lab = new_lab(source=ROOT)
    lab.start_ready_worker()
    lab.model.script = script
    team = lab.team(TEAM, "fleet_review")
    lab.run(team, "A first run, which warms the worker up")
    faults.append(Reply(503))
    run = lab.run(team, "The year 2023", id="brief-2023").run_id
    assert lab.do.summary(run).status == "succeeded"
    with Console(lab) as console:
        console.tokens["operator"] = lab.do.create_token("ops", "operator")
        page = visit(f"/runs/{run}?why=48.6 million", at=console)
        page.set_viewport_size({"width": 1320, "height": 850})
        expect(field(page, "Trace", "region")).to_contain_text("From a tool")
        expect(page.locator(".output .unsourced")).to_have_text(["37"])
        expect(page.locator(".explanation strong")).to_be_visible()
        page.screenshot(path=ROOT / "docs/console.png")
