"""A file that was pasted from a chat or a web page is refused with its cause."""

import pytest

from retinue.definitions.inputs import read_input
from retinue.types.errors import RetinueError


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "```csv\nid\n1\n```\n", "a.csv:1: .*Markdown fence"),
        ("a.json", "```json\n{}\n```\n", "a.json:1: .*Markdown fence"),
        ("a.jsonl", "```\n{}\n```\n", "a.jsonl:1: .*Markdown fence"),
        ("a.yaml", "```yaml\na: 1\n```\n", "a.yaml:1: .*Markdown fence"),
        ("a.json", '{\n// why\n"a": 1}', "a.json:2: .*Remove the comment"),
        ("a.json", '{"a": [1, 2,]}', "a.json:1: .*Remove the comma"),
        ("a.jsonl", '{}\n{"a": 1,}\n', "a.jsonl:2: .*Remove the comma"),
        ("a.jsonl", "[\n  {}\n]\n", "a.jsonl:1: .*name the file .json$"),
        ("a.json", "\n", "a.json:.*The file is empty"),
        ("a.yaml", "topic:\u00a0tides\ncount: 5\n", "Line 1 has a no-break space"),
    ],
)
def test_cause_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(RetinueError, match=message):
        read_input([], tmp_path / name)
