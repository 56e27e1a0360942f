"""The pages, in headless Chromium, on real runs."""

import json
import re
import uuid

import pytest
from console.browsing import expect_status, field, press, row
from console.served import Console
from playwright.sync_api import expect

from retinue.testing import Answer, Call, Say

SELECT = """(node, text) => {
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
    while (!walker.nextNode().data.includes(text));
    const [found, start] = [walker.currentNode, walker.currentNode.data.indexOf(text)];
    getSelection().setBaseAndExtent(found, start, found, start + text.length);
}"""


def follow(page, navigation, name):
    page.get_by_role("navigation", name=navigation, exact=True).get_by_role("link", name=name, exact=True).click()


def test_the_printed_link_signs_in_and_a_deep_link_survives_signing_in(console, visit):
    page = visit(console.printed[1].split()[-1], role=None)
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    assert "rtn_" not in page.url and page.evaluate("document.cookie") == ""

    page = visit("/stats?since=7d", role=None)
    page.get_by_label("Token", exact=True).fill("rtn_wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("Token", exact=True).fill(f"{console.url}/sign-in#{console.tokens['viewer']} ")
    press(page, "Sign in")
    expect(field(page, "Period", "combobox")).to_have_value("7d")


def test_a_run_is_started_and_watched_to_its_end(lab, visit):
    page = visit("/runs")
    press(page.locator(".heading"), "Start a run")
    dialog = page.get_by_role("dialog")
    field(dialog, "Team", "combobox").select_option("summed")
    field(dialog, "names 1").fill("quick\nslow")
    press(page, "Start")

    expect(row(page, "work.0").get_by_role("img", name="Succeeded")).to_be_visible()
    expect(row(page, "work.1").locator(".bar.attempt")).to_have_attribute("data-status", "running")
    press(page, "Pause")
    expect_status(page, "Paused")
    press(page, "Resume")
    lab.mark("slow")
    expect_status(page, "Succeeded")
    expect(row(page, "summary")).to_be_visible()
    expect(page.locator(".output")).to_contain_text("SLOW")

    press(page, "More actions")
    press(page, "Verify the record")
    expect(dialog).to_contain_text("The record is intact.")


def test_a_figure_is_traced_to_its_source(lab, visit):
    (lab.project / "facts").mkdir(exist_ok=True)
    (lab.project / "facts/sales.txt").write_text("We sold 4,812 units.")
    team = lab.team("""
        allow: {folders: [facts]}
        agents:
          - {name: lead, instructions: Lead., delegates: [finder]}
          - {name: finder, instructions: Find., tools: [read]}
          - {name: idle, instructions: Idle.}
        steps: [{id: aside, agent: idle}, {id: brief, agent: lead}]
    """)

    def script(ask):
        if "Find." in ask.instructions:
            return Call("read", path="facts/sales.txt", call_reason="It is the source.") if ask.turn == 1 else "4,812"
        if "Lead." in ask.instructions and ask.turn == 1:
            return Call("delegate", agent="finder", input="Sales?")
        return "Sales were **4,812** units, up 37%." if "Lead." in ask.instructions else "Nothing."

    lab.model.script = script
    page = visit(f"/runs/{lab.run(team).run_id}", "viewer")
    expect(page.locator(".output .unsourced")).to_have_text(["37"])
    expect(page.locator(".output strong")).to_have_text("4,812")
    expect(page.get_by_role("button", name="Fork")).to_have_count(0)

    page.locator(".output").evaluate(SELECT, "4,812")
    press(page, "Trace to its source")
    for from_url in (False, True):
        if from_url:
            page.reload()
        expect(page.get_by_role("region", name="Trace")).to_contain_text("We sold 4,812 units.")
        expect(row(page, "brief/finder.0")).to_have_attribute("data-trace", "source")
        expect(row(page, "brief")).to_have_attribute("data-trace", "path")
        assert row(page, "aside").get_attribute("data-trace") is None

    row(page, "brief").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".call", has_text="Tool read").locator(".reasoning")).to_contain_text("It is the source.")
    expect(page.locator("[data-trace]")).to_have_count(0)


def test_reviews_are_cleared_by_keyboard_and_the_run_finishes(lab, console, visit):
    team = lab.team("""
        agents:
          - name: judge
            instructions: Judge.
            review: {below: 0.7, deadline: 4h}
            output:
              type: object
              properties: {verdict: {enum: [allow, remove]}, note: {type: string}, post: {type: integer}}
        steps: [{id: judge, agent: judge, prompt: Is this post fine?}]
    """)
    post = 2**60 + 1  # too long for a double
    lab.model.script = lambda ask: Answer({"verdict": "allow", "note": ask.news[-1], "post": post}, "It is mild.", 0.4)
    run = lab.start(team)
    lab.reviews(run)
    watching = visit(f"/runs/{run}")
    expect_status(watching, "Needs review")
    expect(visit(f"/reviews?run={run}", "viewer").get_by_role("article")).to_contain_text("needs the reviewer role")

    page = visit(f"/reviews?run={run}", "reviewer")
    card = page.get_by_role("article")
    for text in ("Is this post fine?", "It is mild.", "40%", "then reject", str(post)):
        expect(card).to_contain_text(text)
    page.keyboard.press("s")
    page.keyboard.type("read it again, aloud")  # none of these letters may act as a shortcut
    expect(card.locator("[type=submit]")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    expect(card.locator(".proposal")).to_contain_text("read it again, aloud")

    page.keyboard.press("e")
    field(card, "verdict", "combobox").select_option(index=1)
    field(card, "note").fill("Spam.")
    expect(card.locator("[type=submit]")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", name="Nothing to review")).to_be_visible()
    expect_status(watching, "Succeeded")
    assert lab.wait(run).output == {"verdict": "remove", "note": "Spam.", "post": post}
    decided = [(review.decision, review.by) for review in lab.do.reviews(run, decided=True)]
    assert decided == [("revise", console.names["reviewer"]), ("approve", console.names["reviewer"])]


@pytest.mark.slow
def test_a_tool_call_is_approved_and_an_unknown_effect_settled(lab, visit):
    calls = [{"tool": "pay", "amount": 5}, {"tool": "send_mail", "to": "desk", "then": "raise"}]
    run = lab.start("one", {"agent": "caller", "input": calls})
    page = visit(f"/reviews/{lab.reviews(run)[0].review_id}", "reviewer", width=390)
    press(page, "Approve")
    page.get_by_role("navigation", name="Open reviews").get_by_text("Unknown effect").click()
    press(page, "It happened")
    field(page, "What the call returned (optional)").fill("it arrived")
    press(page, "It happened")
    assert (lab.wait(run).output, lab.marks("mail")) == (["paid 5", "it arrived"], ["desk"])


@pytest.mark.slow
def test_a_failed_task_is_rerun_then_forked_and_compared(lab, visit):
    run = lab.run("summed", {"names": ["good", "bad"]}, id=f"nightly/{uuid.uuid4().hex[:6]}").run_id
    page = visit("/runs")
    page.get_by_role("searchbox").fill(run)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=run, exact=True).click()
    expect(page.locator(".explanation")).to_contain_text("bad went wrong")
    page.locator(".explanation").get_by_role("link", name="work.1").first.click()
    follow(page, "Views", "Attempts")
    expect(page.locator(".pane pre")).to_contain_text("Traceback")

    lab.mark("fixed")
    press(page.get_by_role("region", name="Details"), "Rerun")
    expect(page.get_by_role("dialog")).to_contain_text("reuses 1 task and runs work.1")
    page.get_by_role("dialog").get_by_text("Why", exact=True).click()
    expect(page.get_by_text("Runs work.1: it failed.")).to_be_visible()
    page.get_by_role("checkbox", name="Take the team file and the code as they are now").check()
    expect(page.get_by_text("It cannot see whether the workers have today's code")).to_be_visible()
    press(page.get_by_role("dialog"), "Rerun")
    expect_status(page, "Succeeded")
    expect(row(page, "work.0").locator(".bar.reused")).to_be_visible()
    assert sorted(lab.marks("work")) == ["bad", "bad", "good"]

    press(page, "Fork")
    field(page, "names 2").fill("other")
    press(page.get_by_role("dialog"), "Fork")
    expect(page.locator(".output")).to_contain_text("OTHER")
    expect_status(page, "Succeeded")  # the header is then drawn again, which would close an open menu
    press(page, "More actions")
    page.get_by_role("link", name="Compare with its origin").click()
    expect(page.locator(".compared", has_text="where they first part").locator("ins")).to_have_text(["other", "OTHER"])
    follow(page, "Sections", "Stats")
    expect(page.get_by_role("group", name=re.compile(r"^Runs: [1-9]\d* at most"))).to_be_visible()
    expect(page.get_by_role("group", name=re.compile(r"^Median time of a run: (?!0ms)"))).to_be_visible()
    expect(page.get_by_role("table", name="By agent")).to_contain_text("work")


def test_hostile_text_stays_text(lab, console, visit):
    tag = "<img src=x onerror=document.title='hit'><script>document.title='hit'</script>"
    text = f"{tag} [link](javascript:document.title='hit') ![image]({console.url}/tracker.png)"
    calls = [{"tool": "echo", "value": text}, {"write": "<b>.md", "content": text}]
    steps = [
        {"id": "files", "agent": "caller", "input": calls},
        {"id": "ask", "agent": "parrot", "prompt": text, "for_each": [1], "key": tag, "review": "always"},
    ]
    agents = ["caller", {"name": "parrot", "instructions": text}]
    lab.model.script = lambda ask: Answer(text, text)
    run = lab.start(lab.team(json.dumps({"agents": agents, "steps": steps, "output": "${{ steps.ask[0] }}"})), id=tag)
    [review] = lab.reviews(run)
    page = visit("/reviews")
    requested = []
    page.on("request", lambda sent: requested.append(sent.url))

    def expect_inert(where):
        expect(page.locator(where).first).to_contain_text(tag)
        expect(page.locator("[aria-busy], .loading")).to_have_count(0)
        assert page.locator("main :is(img, script, [href^=javascript], [onerror])").count() == 0

    expect_inert(".proposal")
    lab.until_status(run, "succeeded", "files")
    # No team file can name an agent so, but a record may come from anywhere.
    lab.sql("UPDATE retinue.tasks SET agent = $1 WHERE run_id = $1 AND key = 'files'", run)
    lab.do.decide(review.review_id, "approve")
    lab.wait(run)
    follow(page, "Sections", "Runs")
    expect_inert("tbody")
    page.get_by_role("link", name=tag).click()
    expect_inert(".output")
    expect_inert("[data-key=files]")
    follow(page, "Views", "Artifacts")
    expect_inert(".pane .box .prose")
    row(page, "files").click()
    expect_inert(".call")
    page.locator("[role=treeitem][data-key^=ask]").click()
    expect_inert("[data-role=user]")
    follow(page, "Sections", "Stats")
    expect_inert(".listing")
    assert page.title() != "hit" and not [url for url in requested if "tracker" in url]


@pytest.mark.slow
def test_a_wide_run_is_loaded_on_demand(lab, visit):
    run = lab.run("many", {"agent": "same", "inputs": list(range(130))}).run_id
    page = visit(f"/runs/{run}?task=same.125", width=390)
    expect(row(page, "same.125")).to_have_attribute("aria-selected", "true")
    expect(page.locator("[data-key^=same]")).to_have_count(101)
    page.get_by_role("treeitem", name="Show more (29 left)").click()
    expect(page.locator("[data-key^=same]")).to_have_count(130)
    field(page, "Find a task", "searchbox").fill("same.12")
    expect(page.locator("[data-key^=same]")).to_have_count(11)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.slow
def test_an_empty_record_and_a_lost_console_are_explained(new_lab, visit):
    with Console(new_lab()) as console:
        page = visit("/runs/absent", at=console)
        expect(page.get_by_role("alert")).to_contain_text("There is no run 'absent'")
        texts = {"Runs": "No runs yet", "Compare": "Choose two", "Stats": "Nothing to count", "Reviews": "Nothing to"}
        for section, text in texts.items():
            follow(page, "Sections", section)
            expect(page.get_by_role("heading", name=section, exact=True)).to_be_visible()
            expect(page.locator(".empty")).to_contain_text(text)
    expect(page.get_by_text("Reconnecting")).to_be_visible()


def test_the_cached_share_and_a_compaction_are_shown(lab, visit):
    def script(ask):
        if "You summarize" in ask.instructions:
            return Say("So far <b>so good</b>")
        return "done" if "so good" in json.dumps(ask.body) else Call("repeat", text="and ", times=1500)

    lab.model.script, lab.model.context_tokens = script, 6000
    run = lab.run(lab.team("agents: [{name: a, tools: [repeat]}]"), "go")
    page = visit(f"/runs/{run.run_id}?task=a")
    share = f"{run.usage.cached_tokens / run.usage.input_tokens:.0%}"
    expect(page.locator(".run-head")).to_contain_text(re.compile(rf"Input cached\s*{share}"))
    expect(page.locator("details.call", has_text="Compacted 3 turns with")).to_contain_text("So far <b>so good</b>")
