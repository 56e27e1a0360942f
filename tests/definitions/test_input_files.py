"""Folders as inputs, and tables whose cells take the schema's types."""

import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from office import letter, workbook
from pydantic import BaseModel

from retinue.definitions.inputs import read_input
from retinue.types.errors import RetinueError

INVOICE = {
    "type": "object",
    "required": ["invoice_no", "amount"],
    "properties": {
        "invoice_no": {"type": "string"},
        "amount": {"type": "number"},
        "due": {"type": "string", "format": "date"},
        "paid": {"type": "boolean"},
    },
}
INVOICES = {"type": "array", "items": INVOICE}
CLEAN = [
    {"invoice_no": "007", "amount": 1234.5, "due": "2025-01-31", "paid": True},
    {"invoice_no": "008", "amount": -2000, "due": "2025-02-01", "paid": False},
]
HEADER = ["Invoice No.", "AMOUNT", "Due", "Paid"]
ROWS = [["007", 1234.5, date(2025, 1, 31), True], ["008", -2000, datetime(2025, 2, 1), False]]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def given(name, field=None):
    return read_input([f"k=@{name}"], None, schema=field and {"properties": {"k": field}})


def table(content, field=INVOICES, sheet=""):
    write(name := "a.csv" if isinstance(content, str) else "a.XLSX", content)
    return given(name + sheet, field).value["k"]


def column(field, *cells, separator=";"):
    text = "".join(f'x{separator}"{cell}"\n' for cell in ("v", *cells))
    return [row.get("v", "absent") for row in table(text, {"items": {"properties": {"v": field}}})]


def test_a_folder_gives_its_files_in_order_without_litter():
    names = ["scan 2.pdf", "Scan 10.PDF", "sub/a.csv", "上海.png"]
    for name in [*names, ".DS_Store", "Thumbs.db", "~$book.xlsx", "__MACOSX/a.pdf", ".git/HEAD"]:
        write(f"in/{name}", name)
    os.mkfifo("in/pipe")
    read = given("in/")
    assert [file["artifact"] for file in read.value["k"]] == names
    assert read.artifacts == {name: name.encode() for name in names}
    assert given("in", {"type": "array"}).value == read.value

    other = read_input(["j=@in"], None, base=read.value)
    assert list(other.artifacts) == ["scan 2-2.pdf", "Scan 10-2.PDF", "sub/a-2.csv", "上海-2.png"]
    assert read_input(["k=@in"], None, base=read.value).value == read.value


def test_the_schema_says_what_the_files_of_a_folder_are():
    write("in/a.json", '{"n": 1}')
    assert given("in", {"type": "array", "items": {"type": "string"}}).value["k"] == ['{"n": 1}']
    assert given("in", {"type": "array", "items": {"required": ["n"]}}).value["k"] == [{"n": 1}]
    files = {"type": "array", "items": {"required": ["artifact"]}}
    assert given("in/a.json", files).value == given("in", files).value
    with pytest.raises(RetinueError, match=r"is a folder.*write k=in"):
        given("in", {"type": "string"})


def test_the_tables_of_a_folder_give_their_rows_together():
    write("in/1.xlsx", workbook(A=[HEADER, ROWS[0]]))
    write("in/2.csv", "invoice_no,amount,due,paid\n008,-2000,2025-02-01,false")
    assert given("in", INVOICES).value["k"] == CLEAN
    write("in/3.ods", "")
    with pytest.raises(RetinueError, match=r"Save 'in/3\.ods' as \.csv"):
        given("in", INVOICES)


def test_a_folder_has_limits(monkeypatch):
    Path("in").mkdir()
    assert given("in").value["k"] == []
    write("in/caf\udce9*.txt", "a")
    assert list(given("in").artifacts) == ["caf__.txt"]
    monkeypatch.setattr("retinue.definitions.input_files.MAX_FOLDER_FILES", 1)
    write("in/b", "b")
    with pytest.raises(RetinueError, match="Split it"):
        given("in")


def test_a_sheet_stays_an_artifact_unless_the_schema_asks_for_more():
    content = workbook(Sales=[["n"], [1]])
    assert table(content, None)["artifact"] == table(content, {"type": "object"})["artifact"] == "a.XLSX"
    assert table(content, {"type": "array"}) == [{"n": "1"}]
    write("a.docx", letter())
    assert "The rent is 8,250" in given("a.docx", {"type": "string"}).value["k"]


@pytest.mark.parametrize(
    "text",
    [
        "invoice_no,amount,due,paid\n007,1234.5,2025-01-31,true\n008,-2000,2025-02-01,false\n",
        '\ufeffInvoice No.,AMOUNT,Due,Paid\r\n007,"$1,234.50",1/31/2025,TRUE\r\n'
        ',,,\r\n008,"($2,000)",2/1/2025,FALSE\r\n',
        "Offene Posten;;;\n\nInvoice no;Amount;Due;Paid\n007;1.234,50 €;31.01.2025;WAHR\n"
        "008;-2.000 €;01.02.2025;FALSCH\n",
        "Invoices, 2025\nInvoiceNo;Amount;Due;Paid\n007;1\u202f234,5;31/01/2025;yes\n"
        "008;\u22122\xa0000;01/02/2025;no\n",
        'sep=;\n"A ""title"""\n;invoice_no;amount;due;paid\n;007;1\'234.5;31 Jan 2025;1\n;008;2000-;Feb 1, 2025;0\n',
        "invoice_no\tamount\tdue\tpaid\n007\t\uff11234.5\t2025年1月31日\t是\n008\t-2E3\t2025/2/1 0:00\t否\n",
    ],
    ids=["clean", "american", "german", "french", "swiss", "chinese"],
)
def test_a_csv_gives_the_same_however_it_was_saved(text):
    assert table(text) == CLEAN


@pytest.mark.parametrize(
    "sheets",
    [
        {"A": [HEADER, *ROWS]},
        {"A": [["Open invoices"], [], [None, *HEADER], [None, *ROWS[0]], [None, " "], [None, *ROWS[1]]]},
        {"Notes": [["Amount"], ["is net"]], "Empty": [], "A": [HEADER, *ROWS]},
        {"A": [HEADER, ["007", "1.234,5", "31.1.2025", "Yes"], ["008", "-2.000", "1.2.2025", "No"]]},
    ],
    ids=["clean", "title and gaps", "other sheets", "typed as text"],
)
def test_a_workbook_gives_the_same_however_it_was_saved(sheets):
    assert table(workbook(**sheets)) == CLEAN


def test_a_sheet_can_be_named_and_be_the_whole_input():
    content = workbook(Jan=[HEADER, ROWS[0]], Feb=[HEADER, ROWS[1]])
    with pytest.raises(RetinueError, match=r"'Jan', 'Feb' all have rows.*a\.XLSX#Jan"):
        table(content)
    assert table(content, sheet="#feb") == CLEAN[1:]
    assert read_input([], Path("a.XLSX#Jan"), schema=INVOICES).value == CLEAN[:1]


def test_the_types_of_a_python_team():
    class Row(BaseModel):
        count: int
        price: Decimal
        kind: Literal["net", "gross"]
        note: str | None
        share: float | None
        tags: list[str] = []

    class Input(BaseModel):
        k: list[Row]

    write("a.csv", 'Count;Price;Kind;Note;Share;Tags;Other\n1.000;0,10;NET;;;;007\n2;7;gross;a;5%;"[""x""]";\n')
    assert read_input(["k=@a.csv"], None, schema=Input.model_json_schema()).value["k"] == [
        {"count": 1000, "price": "0.10", "kind": "net", "note": "", "share": None, "Other": "007"},
        {"count": 2, "price": "7", "kind": "gross", "note": "a", "share": 0.05, "tags": ["x"], "Other": ""},
    ]


def test_what_only_looks_wrong_is_read():
    assert table("invoice_no,amount\nA,1\nTotal,5")[1] == {"invoice_no": "Total", "amount": 5}
    rows = [["Open invoices"], [], ["invoice_no", "amount", "check"], ["A", 1, "#N/A"]]
    content = workbook(lambda book: book["A"].merge_cells("A1:C2"), A=rows)
    assert table(content) == [{"invoice_no": "A", "amount": 1, "check": "#N/A"}]


def test_other_cells_settle_what_one_means():
    number = {"type": "number"}
    assert column(number, "1.234", "0.5") == [1.234, 0.5]
    assert column(number, "1.234", "0,5", "") == [1234, 0.5, "absent"]
    assert column(number, "1.234", separator=",") == [1.234]
    assert column(number, "1,23,456.7", "12345678901234567890") == [123456.7, 12345678901234567890]
    assert column({"type": "integer"}, "1,234", separator=",") == [1234]
    moments = column({"format": "date-time"}, "1/2/2025 3:04 PM", "1/13/2025", "2025-01-01T00:00:00Z")
    assert moments == ["2025-01-02T15:04:00", "2025-01-13T00:00:00", "2025-01-01T00:00:00Z"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1;1.234;;", "a.csv:2: the column 'Amount' holds '1.234', which may be 1234 or 1.234"),
        ("1;1,5;;\n2;2.5;;\n3;1,234;;", "a.csv:4: .*may be 1234 or 1.234"),
        ("1;1;01/02/2025;", "a.csv:2: .*may be 1 February or 2 January"),
        ("1;1;31/01/25;", "year has only two digits"),
        ("1;1;45688;", "count of days"),
        ("1;1;30.02.2025;", "not a date"),
        ("1;1;2025-01-31 09:00;", "time of day"),
        ("1;n/a;;", "'n/a', which is not a number"),
        ("1;1,2,3;;", "not a number"),
        ("1;1e999;;", "too large"),
        ("1;;;", "'Amount' is empty, and the team requires it"),
        ("1;$5;;\n2;€5;;", r"a.csv:3: .*an earlier row is in \$"),
        ("1;1;;maybe", "neither true nor false"),
        ("1;1;;\n2;2;;\nTotal;3;2025-01-31;no", "a.csv:4: .*sum of the others"),
        ("1;1;;\nTotal;1;;", "a.csv:3: .*sum of the others"),
    ],
)
def test_a_cell_that_is_wrong_or_ambiguous_is_named(rows, message):
    with pytest.raises(RetinueError, match=message):
        table(f"Invoice No;Amount;Due;Paid\n{rows}\n")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "invoice_no,sum\n1,2", "a.csv:1: the team needs a column 'amount', .* only 'invoice_no', 'sum'"),
        (lambda: "invoice_no,Amount,AMOUNT\n1,2,3", "both 'Amount' and 'AMOUNT'"),
        (lambda: workbook(A=[HEADER, [], ["1", "#DIV/0!"]]), "a.XLSX#A:3: .*spreadsheet's error"),
        (lambda: workbook(A=[HEADER, ["1", "=1+1"]]), "'=1\\+1', a formula with no value saved"),
        (lambda: workbook(lambda book: book["A"].merge_cells("A2:A3"), A=[HEADER, *ROWS]), "A2:A3 are merged"),
        (lambda: workbook(A=[]), "empty"),
        (lambda: b"invoice_no,amount", "no workbook"),
        (lambda: b"\xd0\xcf\x11\xe0", "old Office format"),
    ],
    ids=range(8),
)
def test_a_table_that_does_not_fit_is_refused(make, message):
    with pytest.raises(RetinueError, match=message):
        table(make())
