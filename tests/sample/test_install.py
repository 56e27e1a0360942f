"""Installed outside the checkout."""

import subprocess
import sys
import sysconfig

import pytest
from lab import ROOT

from retinue.testing import Harness


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run_report(source, tmp_path, retinue_servers):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ["git", "--git-dir", tmp_path / "repo.git", "--work-tree", ROOT]
        run("git", "init", "--bare", tmp_path / "repo.git")
        run(*git, "add", "--all")
        run(*git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test")
        package = f"git+file://{tmp_path}/repo.git"
    site = tmp_path / "site"  # only Retinue is installed there; its dependencies are this environment's
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {"bin", "retinue"}

    (project := tmp_path / "project").mkdir()
    with Harness(project, retinue_servers) as harness:
        harness.model.script = lambda ask: {"statement": ""}
        env = harness.env | {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
        retinue = [sys.executable, "-S", site / "bin/retinue"]  # -S keeps the checkout off the path
        run(*retinue, "init", cwd=project, env=env)
        assert run(*retinue, "run", "report", cwd=project, env=env).startswith("# How much revenue")
    assert (project / "workflows/report.py").read_text() == (ROOT / "workflows/report.py").read_text()
