"""Lints the console's JavaScript with Biome, a single program that needs no Node.js. `biome.jsonc` has the rules.

The first run fetches it from conda-forge, as Retinue fetches its servers. Arguments go on to `biome check`.
"""

import subprocess
import sys
from pathlib import Path

from retinue.embedded import programs

VERSION = "2.4.10"
BIOME = programs.Package("Biome", f"biome-{VERSION}", f"biome =={VERSION}", "")
ROOT = Path(__file__).parents[2]


def check(*arguments, cwd=ROOT, **options):
    """Runs `biome check` in a folder that has a `biome.jsonc`, and returns the finished process."""
    program = programs.installed(BIOME, print) / "bin/biome"
    return subprocess.run([program, "check", "--error-on-warnings", *arguments], cwd=cwd, **options)


if __name__ == "__main__":
    sys.exit(check(*sys.argv[1:]).returncode)
