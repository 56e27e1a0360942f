import io
import os

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from retinue.tools import files
from retinue.tools.files import Folders
from retinue.tools.readable import readable_text
from retinue.types.errors import ToolError


@pytest.fixture
def root(tmp_path):
    for name in ("docs/a.md", "docs/sub/b.txt", "docs/.env", "docs/.git/config", "docs-private/c.md", ".retinue/key"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"first\nNeedle in {name}\n")
    (tmp_path / "docs/out.md").symlink_to("../docs-private/c.md")
    (tmp_path / "docs/door").symlink_to("../docs-private")
    (tmp_path / "docs/loop.md").symlink_to("loop.md")
    os.mkfifo(tmp_path / "docs/pipe.md")
    return tmp_path


@pytest.fixture
def folders(root):
    return Folders(root, ["docs"])


def test_read(folders, root):
    (root / "docs/link").symlink_to("a.md")
    for path in ("docs/a.md", "docs/sub/../a.md", "docs/link", str(root / "docs/a.md")):
        assert folders.read(path) == "first\nNeedle in docs/a.md\n"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("docs-private/c.md", "outside"),
        ("docs-private/absent", "outside"),
        ("docs/../docs-private/c.md", "outside"),
        ("docs/out.md", "outside"),
        ("docs/door/c.md", "outside"),
        ("docs/.git/config", "outside"),
        ("docs/pipe.md", "not a regular file"),
        ("docs/sub", "not a regular file"),
        ("docs/loop.md", "there is no"),
        ("docs/" + "x" * 300, "there is no"),
        ("docs/\0", "not a path"),
    ],
)
def test_read_refuses(folders, path, message):
    with pytest.raises(ToolError, match=message):
        folders.read(path)


def test_private_folders_stay_closed_even_if_allowed(root):
    folders = Folders(root, [".", ".retinue"])
    assert folders.glob(".*/*") + folders.glob("**/key") + folders.glob("**/.git/*") == []
    with pytest.raises(ToolError, match="outside"):
        folders.read(".retinue/key")


def test_nothing_allowed(root):
    with pytest.raises(ToolError, match="allows no folder"):
        Folders(root, []).glob("*")


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("**", None, ["docs/a.md", "docs/sub/b.txt"]),
        ("*.md", None, ["docs/a.md"]),
        ("./docs/**/*.{md,txt}", ".", ["docs/a.md", "docs/sub/b.txt"]),
        ("*", "docs/sub", ["docs/sub/b.txt"]),
        (".env", None, ["docs/.env"]),
        ("door/*", None, []),
        ("docs-private/*", None, []),
    ],
)
def test_glob(folders, pattern, path, found):
    assert folders.glob(pattern, path) == found


def test_grep(folders, root):
    (root / "docs/binary").write_bytes(b"\0Needle")
    assert folders.grep("Needle") == ["docs/a.md:2:Needle in docs/a.md", "docs/sub/b.txt:2:Needle in docs/sub/b.txt"]
    assert folders.grep("needle") == []
    assert len(folders.grep("needle", glob="*.txt", ignore_case=True)) == 1
    assert folders.grep("^first$", "docs/a.md") == ["docs/a.md:1:first"]
    for pattern, path in [("Needle", "docs/door"), ("(", None), ("(a{9999}){9999}", None)]:
        with pytest.raises(ToolError):
            folders.grep(pattern, path)


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "café"), ("shift_jis", "請求書"), ("koi8-r", "счёт")])
def test_text_that_is_not_utf8_is_said_to_be_so(folders, root, encoding, word):
    (root / "docs/old").write_bytes(f"total\ndue: {word}\n".encode(encoding))
    for part in ({}, {"limit": 3}, {"offset": 8}):
        assert folders.read("docs/old", **part).startswith("[docs/old is not UTF-8 text (first in line 2). ")
    assert "]\ntotal\ndue: " in folders.read("docs/old")
    note = "[not UTF-8 text, so matches may be missing or garbled: docs/old]"
    assert folders.grep(word) == [note]
    match, last = folders.grep("due")
    assert (match.encode().startswith(b"docs/old:2:due: "), "\ufffd" in match, last) == (True, True, note)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-16-le"])
def test_wide_text_is_not_passed_over_in_silence(folders, root, encoding):
    (root / "docs/wide").write_bytes("total".encode(encoding))
    with pytest.raises(ToolError, match="neither UTF-8"):
        folders.read("docs/wide")
    path = "docs/wide" if encoding == "utf-16-le" else None  # with no byte order mark, it passes for a binary file
    assert folders.grep("total", path) == ["[not UTF-8 text, so matches may be missing or garbled: docs/wide]"]


def test_many_files_that_are_not_utf8_get_one_note(folders, root):
    for number in range(12):
        (root / f"docs/old{number:02}").write_bytes(b"caf\xe9")
    [note] = folders.grep("absent")
    assert note.endswith("docs/old08, docs/old09 and 2 more]")


def test_utf8_gets_no_note_whatever_it_holds(folders, root):
    (root / "docs/new").write_bytes("\ufeffcafé \ufffd".encode())
    assert (folders.read("docs/new"), folders.grep("café")) == ("café \ufffd", ["docs/new:1:café \ufffd"])


def test_results_are_bounded(folders, root):
    (root / "docs/long").write_text(f"{'x' * 1000}hit{'x' * 1000}\n" * 300)
    *lines, note = folders.grep("hit")
    assert (len(lines), note[:15]) == (200, "[cut after 200 ")
    assert "hit" in lines[0]
    assert len(lines[0]) < 400


def test_endless_pattern_is_stopped(folders, root, monkeypatch):
    monkeypatch.setattr(files, "SEARCH_SECONDS", 0.1)
    (root / "docs/long").write_text("a" * 100 + "!")
    with pytest.raises(ToolError, match="stopped"):
        folders.grep("(a|aa)+$", "docs/long")


def test_long_text_can_be_read_on():
    content = "一二三四五".encode()
    assert readable_text("a", content, limit=3) == "一二三\n[cut: characters 0 to 3 of 5. Read on with offset=3]"
    assert readable_text("a", content, offset=3) == "四五"


def pdf(pages):
    writer = PdfWriter()
    for number in range(1, pages + 1):
        page = writer.add_blank_page(100, 100)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject()})
        page[NameObject("/Contents")] = stream = StreamObject()
        stream.set_data(b"BT (text %d) Tj ET" % number)
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def test_pdf():
    content = pdf(25)
    assert readable_text("a.pdf", content, pages="3-4") == "[page 3 of 25]\ntext 3\n\n[page 4 of 25]\ntext 4"
    assert readable_text("a.pdf", content).endswith('text 20\n\n[cut after 20 pages. Read on with pages="21-25"]')
    assert readable_text("a.pdf", content, pages="1, 24-").count("[page") == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (pdf(2), {"pages": "3"}, "pages 1 to 2"),
        (pdf(2), {"pages": "last"}, "pages 1 to 2"),
        (b"%PDF-1.7 torn", {}, "damaged"),
        (b"text", {"pages": "1"}, "not a PDF"),
        (b"text", {"offset": 9}, "only 4 characters"),
        (b"\x89PNG\0", {}, "neither"),
    ],
    ids=range(6),
)
def test_unreadable(content, options, message):
    with pytest.raises(ToolError, match=message):
        readable_text("a", content, **options)
