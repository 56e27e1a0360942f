import hashlib
import io
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from retinue.definitions.inputs import read_input
from retinue.types.errors import RetinueError
from retinue.types.values import MAX_VALUE_BYTES


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def passed(name, text):
    Path(name).write_bytes(text.encode(errors="surrogateescape"))
    return read_input([f"k=@{name}"], None).value["k"]


@pytest.mark.parametrize(
    ("text", "value"),
    [("5", 5), ('{"a": [null]}', {"a": [None]}), ('"5"', "5"), ("@@x", "@x")]
    + [(text, text) for text in ("007", "NaN", "1e999", "", "a=b", "${{ 7*7 }}")],
)
def test_pairs(text, value):
    assert read_input([f"k={text}"], None).value == {"k": value}


def test_schema_keeps_text_as_text():
    class Request(BaseModel):
        year: str
        version: str | None
        note: str | None
        level: Literal["1", "2"]
        count: int | str
        notes: str
        parent: "Request | None" = None

    Path("notes.md").write_text("你好")
    pairs = ["year=2025", "version=1.10", "note=null", "level=1", "count=3", "notes=@notes.md"]
    given = read_input(pairs, None, schema=Request.model_json_schema())
    assert given.value == {"year": "2025", "version": "1.10", "note": None, "level": "1", "count": 3, "notes": "你好"}
    assert not given.artifacts


def test_file_replaces_base_and_pairs_go_on_top(monkeypatch):
    base = {"a": 1, "b": 1}
    assert read_input(["b=2"], None, base=base).value == {"a": 1, "b": 2}
    assert base == {"a": 1, "b": 1}
    Path("in.yaml").write_text("day: 2025-01-31")
    assert read_input(["b=2"], Path("in.yaml"), base=base).value == {"day": "2025-01-31", "b": 2}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'["\\ud83d\\ude00"]')))
    assert read_input([], Path("-")).value == ["😀"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,text\n007,"你好, a\nb"\n'),
        ("a.CSV", '\ufeffid,text\r\n007,"你好, a\r\nb"\r\n'),
        ("a.csv", '\n;\n id ;text;\n007;"你好, a\nb";\n;;\n'),
        ("a.csv", 'sep=^\nid^text\n007^"你好, a\nb"'),
        ("a.csv", 'id, text\n007, "你好, a\nb"'),
        ("a.tsv", 'id\ttext\n007\t"你好, a\nb"'),
        ("a.json", '\ufeff[{"id": "007", "text": "你好, a\\nb"}]'),
        ("a.jsonl", '\r\n{"id": "007", "text": "你好, a\\nb"}\r\n\r\n'),
    ],
)
def test_data_files(name, text):
    assert passed(name, text) == [{"id": "007", "text": "你好, a\nb"}]


def test_separators_inside_names_and_cells():
    assert passed("a.csv", "id;price, net\n1;2\n") == [{"id": "1", "price, net": "2"}]
    assert passed("a.csv", "text\na; b\nc\n") == [{"text": "a; b"}, {"text": "c"}]
    assert passed("a.csv", "text\n" + "x" * 200_000) == [{"text": "x" * 200_000}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'a,b\n1,"x\ny"\n1,2,3\n', "a.csv:4: this row has 3 cells"),
        ("a.csv", "a,b\n1\n", "a.csv:2: this row has 1 cells"),
        ("a.csv", 'a,b\n1,"x\n2,y\n', "a.csv:2: .*Close each quoted cell"),
        ("a.csv", "a,a\n1,2\n", "a.csv:1: two columns"),
        ("a.csv", "a,b;c\n1,2;3\n", "a.csv:1: both"),
        ("a.csv", "Report,\na,b\n", "a.csv:1: column 2 has no name"),
        ("a.csv", "Report\n\na;b\n1;2\n", "a.csv:1: .*title"),
        ("a.csv", "a\ncaf\udce9\n", "a.csv:2: this is not UTF-8"),
        ("a.csv", "", "empty"),
        ("a.json", "[\n1,\n,]", "a.json:3: not valid JSON"),
        ("a.json", '{"a": 1, "a": 2}', "'a' is given twice"),
        ("a.json", "[NaN]", "not a finite number"),
        pytest.param("a.json", "[" * 10**6, "nested too deeply", id="deep"),
        ("a.jsonl", "1\n\n{\n", "a.jsonl:3: not valid JSON"),
    ],
)
def test_bad_data_files(name, text, message):
    with pytest.raises(RetinueError, match=message):
        passed(name, text)


def test_other_files_become_artifacts():
    Path("old").mkdir()
    Path("a.pdf").write_bytes(b"\xff1")
    Path("old/a.pdf").write_bytes(b"\xff2")
    given = read_input(["x=@a.pdf", "y=@old/a.pdf"], None)
    assert given.artifacts == {"a.pdf": b"\xff1", "a-2.pdf": b"\xff2"}
    assert given.value["y"] == {"artifact": "a-2.pdf", "sha256": hashlib.sha256(b"\xff2").hexdigest(), "bytes": 2}
    assert list(read_input(["z=@a.pdf"], None, base=given.value).artifacts) == ["a-3.pdf"]
    assert list(read_input(["x=@old/a.pdf"], None, base=given.value).artifacts) == ["a.pdf"]


def test_large_file_is_passed_by_path():
    content = bytes(MAX_VALUE_BYTES + 5)
    Path("big").write_bytes(content)
    given = read_input(["k=@big"], None)
    sha256 = hashlib.sha256(content).hexdigest()
    assert given.value["k"] == {"path": str(Path("big").resolve()), "sha256": sha256, "bytes": len(content)}
    assert not given.artifacts


@pytest.mark.parametrize(
    ("pair", "base", "message"),
    [("k", None, "KEY=VALUE"), ("k=@x", None, "k=@@x"), ("k=1", [], "not an object")],
)
def test_bad_pairs(pair, base, message):
    with pytest.raises(RetinueError, match=message):
        read_input([pair], None, base=base)
