"""The sample `fix`: it repairs a copy of the shop, proves that with its tests, and has the change reviewed."""

import subprocess
import sys

from lab import by_key

from retinue.testing import Call


def model(ask):
    if ask.instructions.startswith("Review"):
        return Call("bash", command="git diff") if ask.turn == 1 else f"It is right: {ask.news[0]}"
    if ask.turn == 1:
        return Call("bash", command="python3 -m unittest")
    if "FAIL: test_ten_are_cheaper" in ask.news[0]:
        return Call("edit", file_path="prices.py", old_string="> BULK_FROM", new_string=">= BULK_FROM")
    return "Ten were not counted as bulk."


def test_the_shop_is_fixed_reviewed_and_applied(lab):
    def shop_passes():
        shop = lab.project / "samples/shop"
        return subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=shop, capture_output=True).returncode == 0

    lab.model.script = model
    run = lab.run("fix")
    assert by_key(run)["test"].status == "succeeded"
    assert "+    if quantity >= BULK_FROM:" in run.output
    assert not shop_passes()
    lab.cli("apply", run.run_id)
    assert shop_passes()
