"""Forms are built from the schema, so nobody types JSON or reads a parser's words."""

import base64
import json

import pytest
from console.browsing import expect_accessible, expect_status, field, open_start, press
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

ORDER = """
    input:
      type: object
      required: [quarters, amount, due, speed, lines, address]
      properties:
        quarters: {type: array, items: {type: string}}
        amount: {type: number, minimum: 0, description: In euros.}
        due: {type: string, format: date}
        speed: {enum: [slow, fast]}
        insured: {type: boolean}
        note: {type: [string, "null"]}
        lines: {type: array, items: {$ref: "#/$defs/line"}}
        address: {type: object, required: [city], properties: {city: {type: string}}}
        gift: {$ref: "#/$defs/line"}
        scan: {type: object, properties: {artifact: {type: string}}}
      $defs:
        line: {type: object, required: [item, count], properties: {item: {type: string}, count: {type: integer}}}
    agents: [same]
"""
NUMBERS = {
    "12,50": 12.5, "1.234,50": 1234.5, "1,234.50": 1234.5, "1 234,5": 1234.5, "1,234,567": 1234567, "0,125": 0.125,
    "\u22123": -3, "\uff11\uff12": 12, ".5": 0.5, "1e3": 1000, "12,34,567": 1234567,
    "1,234": "could be 1234 or 1.234. Write one of those", "1e999": "is too large",
    **dict.fromkeys(["12 EUR", "1,2,3", "-", ".", "0x10", "1 2"], "must be a number with no unit, like 12.50"),
}  # fmt: skip


def upload(page, button, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def run_id(page):
    page.wait_for_url("**/runs/*")
    return page.locator("h1").inner_text()


def test_every_kind_of_field_is_filled_in_and_each_mistake_is_named(lab, visit):
    team, page = lab.team(ORDER), visit("/runs")
    dialog = open_start(page, team)

    def refused(text, focused):
        press(dialog, "Start")
        expect(dialog.get_by_role("alert")).to_have_text(text)
        expect(dialog.get_by_label(focused, exact=True)).to_be_focused()

    field(dialog, "quarters 1").fill("2025-Q1, 2025-Q2")
    press(dialog, "Split at the commas")
    page.keyboard.press("Enter")
    page.keyboard.type("2025-Q3\n")
    refused("amount is missing. Fill it in.", "amount")
    field(dialog, "amount").fill("-4")
    refused("amount must be at least 0.", "amount")
    field(dialog, "amount").fill("12,50")
    expect(dialog).to_contain_text("Read as 12.5")
    dialog.get_by_label("due", exact=True).fill("2025-03-01")
    field(dialog, "speed", "combobox").select_option("fast")
    field(dialog, "insured", "combobox").select_option(label="No")

    upload(page, "Upload a table for lines", "lines.pdf", b"%PDF")
    expect(dialog).to_contain_text("lines: the team takes rows there. Save 'lines.pdf' as .csv")
    upload(page, "Upload a table for lines", "LINES.CSV", "\ufeffitem;count\r\nrope;2\r\n;\r\n".encode())
    expect(field(dialog, "lines 1 item")).to_have_value("rope")
    press(dialog, "Add a row to lines")
    page.keyboard.type("oar")
    field(dialog, "lines 2 count").fill("1,5")
    refused("lines 2 count must be a whole number.", "lines 2 count")
    field(dialog, "lines 2 count").fill("1,500")
    press(dialog, "Add a row to lines")  # and left empty
    refused("address city is missing. Fill it in.", "address city")
    field(dialog, "address city").fill("Bergen")
    upload(page, "Choose a file for scan", "scan.bin", bytes(range(256)))
    expect(dialog).to_contain_text("256 B")
    expect_accessible(page)
    press(dialog, "Start")

    run = run_id(page)
    given = lab.do.run_input(run).value
    assert lab.do.artifact(run, given.pop("scan")["artifact"]) == bytes(range(256))
    assert given == {
        "quarters": ["2025-Q1", "2025-Q2", "2025-Q3"], "amount": 12.5, "due": "2025-03-01", "speed": "fast",
        "insured": False, "lines": [{"item": "rope", "count": 2}, {"item": "oar", "count": 1500}],
        "address": {"city": "Bergen"},
    }  # fmt: skip

    expect_status(page, "Succeeded")
    press(page, "Fork")
    press(dialog, "Remove quarters 1")
    press(dialog, "Give gift")
    page.keyboard.type("card")
    field(dialog, "gift count").fill("1")
    upload(page, "Choose a file for scan", "scan.bin", b"another")
    expect(dialog).to_contain_text("scan-2.bin")
    press(dialog, "Fork")
    expect(page.locator(".run-head")).to_contain_text("Forked from")
    forked = lab.do.run_input(fork := run_id(page)).value
    assert lab.do.artifact(fork, forked.pop("scan")["artifact"]) == b"another"
    assert forked == given | {"quarters": ["2025-Q2", "2025-Q3"], "gift": {"item": "card", "count": 1}}


def test_numbers_are_read_as_people_write_them(visit):
    read = """async texts => {
        const { readNumber } = await import(document.querySelector("link[href$='forms/numbers.js']").href);
        return texts.map(text => { try { return readNumber(text, {}) } catch (error) { return error.message } });
    }"""
    assert dict(zip(NUMBERS, visit("/diff").evaluate(read, list(NUMBERS)), strict=True)) == NUMBERS


def test_an_input_with_no_schema_and_a_used_id(lab, visit):
    team = lab.team("agents: [same]")
    used, page = lab.run(team, {"n": 5}).run_id, visit("/runs")
    dialog = open_start(page, team)
    field(dialog, "Kind of value for Input", "combobox").select_option(label="Fields")
    field(dialog, "Name of a new field of Input").fill("n")
    page.keyboard.press("Enter")
    field(dialog, "Kind of value for n", "combobox").select_option(label="Number")
    field(dialog, "n").fill("5")
    dialog.get_by_text("Options").click()
    field(dialog, "Run id").fill(f"{used} ")
    press(dialog, "Start")
    expect(dialog.get_by_role("alert")).to_contain_text(f"There is a run {used} already")
    field(dialog, "Run id").fill(f"{used}-2 ")
    press(dialog, "Start")
    assert lab.wait(run_id(page)).output == {"n": 5}

    page.goto(f"/runs/{used}%20?task=same%20")
    expect(page.get_by_role("heading", name="same", exact=True)).to_be_visible()
    assert lab.do.summary(f" {used} ").revision == 1
    assert "was in use, so this reruns" in lab.cli("run", team, "-i", "n=5", "--id", used).stderr


def test_a_model_is_checked_at_once_and_its_override_is_shown_and_cleared(lab, visit):
    lab.model.script = lambda ask: "Done."
    run = lab.run(lab.team("agents: [{name: a, model: 'openai-chat:own'}]"), "go").run_id
    for name in ("nonsense", "a=nonsense:large", "openai:"):
        assert "There is no model" in lab.cli("rerun", run, "--model", name, status=2).stderr
    page = visit(f"/runs/{run}")
    dialog = page.get_by_role("dialog")
    press(page, "Rerun")
    field(dialog, "Model").fill("nonsense")
    press(dialog, "Rerun")
    expect(dialog.get_by_role("alert")).to_contain_text("There is no model 'nonsense'")
    assert (lab.do.summary(run).status, lab.do.summary(run).revision) == ("succeeded", 1)

    field(dialog, "Model").fill("openai-chat:other")
    expect(dialog).to_contain_text("runs a.")
    press(dialog, "Rerun")
    expect(page.locator(".run-head")).to_contain_text("Model givenopenai-chat:other")
    lab.wait(run)
    assert "model openai-chat:other" in lab.cli("show", run).stdout
    press(page, "Rerun")
    expect(field(dialog, "Model")).to_have_value("openai-chat:other")
    field(dialog, "Model").fill("")
    expect(dialog).to_contain_text("runs a.")
    press(dialog, "Rerun")
    expect(page.locator(".run-head")).not_to_contain_text("Model given")
    assert (lab.wait(run).model, [ask.model for ask in lab.model.asks]) == (None, ["scripted", "other", "own"])


def test_the_names_of_uploaded_files_stay_names(lab, console):
    content = base64.b64encode(b"x" * 7 * 2**20).decode()  # more than other requests may hold
    body = {"field": "scan", "files": [{"name": "../up.bin", "content": content}]}
    assert console.operator.post("/api/uploads", json=body).json()["artifacts"] == {"_up.bin": 0}
    refused = console.operator.post("/api/runs", json={"team": "summed", "files": {"../up.bin": ""}})
    assert "cannot name an artifact" in refused.json()["detail"]
    headers = {"Content-Type": "application/json"}
    assert console.viewer.post("/api/uploads", content=json.dumps(body), headers=headers).status_code == 413
