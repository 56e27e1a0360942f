import subprocess
import sys

import pytest

from retinue.definitions.config_file import expand, load_config
from retinue.definitions.documents import Document
from retinue.types.errors import RetinueError


def test_only_json_types():
    text = "on: no\n1: 2025-01-31\na: [1e3, 0x10, 1:30, .nan, ~, 'true', TRUE, !!str 5]\n---\n"
    assert Document(text, "f").data() == {
        "on": "no",
        "1": "2025-01-31",
        "a": [1000.0, 16, "1:30", ".nan", None, "true", True, "5"],
    }


def test_anchors_and_merges():
    assert Document("a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}", "f").data()["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: 'a' is given twice, first on line 1"),
        pytest.param(BOMB, "aliases expand to more than", id="alias bomb"),
        ("a: &a [*a]", "f:1: no complete &a"),
        pytest.param("[" * 5000, "nested more than 64", id="deep"),
        ("a: !!python/name:os.getcwd", "f:1: the tag"),
        ("a: 1\n---\nb: 2", "f:3: a second YAML document"),
        ("a:\n\tb: 1", "f:2: not valid YAML.*not tabs"),
        ("a: 1\nb: Judge: this", "f:2: not valid YAML.*Put quotes"),
        ("a: {b: ${{ x }}}", "f:1: not valid YAML.*Put quotes"),
        ('a: "open\nb: 1\nc: 2\n', "f:1: not valid YAML"),
        ("a: {{ x }}", r"f:1: .*with the \$"),
        ("a: 1\nb: \0", "f:2: remove the control character U.0000"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
    ],
)
def test_refused(text, message):
    with pytest.raises(RetinueError, match=message):
        Document(text, "f")


def test_config(tmp_path):
    text = (
        "\ufeffmodels:\r\n  a:b: {concurrent: 2}\r\nmask:\r\n  fields: [工资]\r\n  patterns:\r\nreview_webhook: ${HOOK}"
    )
    (tmp_path / "retinue.yaml").write_bytes(text.encode())
    config = load_config(tmp_path)
    assert (config.models["a:b"].concurrent, config.mask.fields, config.review_webhook) == (2, ["工资"], "${HOOK}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"models:\n  m:\n    usd_per_million: {inptu: 1}", "yaml:3: unknown key 'inptu'. Did you mean 'input'"),
        (b"mask:\n  patterns:\n    - a\n    - '('", "yaml:4: mask.patterns: not a regular expression"),
        (b"- a", "yaml:1: the file: should be a mapping"),
        (b"#\n# caf\xe9", "yaml:2: this is not UTF-8"),
        (b"\xef\xbb\xbf#\n#\xe9\n", "yaml:2: this is not UTF-8"),
        pytest.param(b"#" * 3_000_000, "larger than 2 MiB", id="large"),
    ],
)
def test_bad_config(tmp_path, content, message):
    (tmp_path / "retinue.yaml").write_bytes(content)
    with pytest.raises(RetinueError, match=message):
        load_config(tmp_path)


def test_config_under_another_name_is_not_ignored(tmp_path):
    (tmp_path / "retinue.yml").write_text("mask: {fields: [salary]}")
    with pytest.raises(RetinueError, match="Rename it"):
        load_config(tmp_path)


def test_no_config_imports_no_parser(tmp_path):
    code = (
        "import pathlib, sys; from retinue.definitions.config_file import load_config; load_config(pathlib.Path());"
        "print([name for name in sys.modules if 'yaml' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


def test_expand(monkeypatch):
    monkeypatch.setenv("SET", "${UNSET}")
    monkeypatch.delenv("UNSET", raising=False)
    assert expand("${SET} ${UNSET:-a:b} $SET ${{ x }}", where="w") == "${UNSET} a:b $SET ${{ x }}"
    with pytest.raises(RetinueError, match="w: the environment variable UNSET is not set"):
        expand("${UNSET}", where="w")
