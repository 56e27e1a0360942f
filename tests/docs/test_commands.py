"""The command reference is generated. To write it anew: `python tests/docs/test_commands.py`."""

import re
from pathlib import Path

from retinue.cli import build

PAGE = Path(__file__).parents[2] / "docs/commands.md"
START = "<!-- The rest is generated from the commands' own help. -->\n"


def reference():
    text = re.sub(r"(?s).*?\n(?=\*\*Project\*\*)", "", build().generate_docs(), count=1)
    return PAGE.read_text(encoding="utf-8").partition(START)[0] + START + "\n" + text.strip() + "\n"


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), f"run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
