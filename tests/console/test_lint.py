"""That the linter of the console's JavaScript can say no."""

import shutil

import pytest
from console import biome

ASSETS = "src/retinue/console/assets"


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("export const a = missing;", "noUndeclaredVariables"),
        ("const unused = 1;\nexport const a = 2;", "noUnusedVariables"),
        ('import { h } from "./lib/dom.js";', "noUnusedImports"),
        ('import { missing } from "./lib/dom.js";\nmissing();', "noUnresolvedImports"),
        ('import { h } from "./lib/missing.js";\nh();', "noUnresolvedImports"),
        ('import { h } from "./lib/dom";\nh();', "useImportExtensions"),
    ],
)
def test_a_mistake_fails_the_check(tmp_path, code, rule):
    shutil.copy(biome.ROOT / "biome.jsonc", tmp_path)
    shutil.copytree(biome.ROOT / ASSETS, tmp_path / ASSETS)
    (tmp_path / ASSETS / "mistake.js").write_text(f"{code}\n")
    done = biome.check(cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f"lint/correctness/{rule}" in done.stderr) == (1, True), done.stderr
