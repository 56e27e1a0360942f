"""The fixtures that all tests share. `lab.py` has the harness that they give."""

import os
import re
import subprocess
import sys
from urllib.parse import urlsplit

import forkserver
import pytest

sys.dont_write_bytecode = False  # or every process would compile the libraries again
pytest.register_assert_rewrite("lab", "retinue.testing")

from lab import ROOT, Lab, open_lab  # noqa: E402

pytest_plugins = ["retinue.testing"]

for name in list(os.environ):
    if re.fullmatch(
        r"(RETINUE_(?!CACHE)|TEMPORAL_|OTEL_|OPENAI_|ANTHROPIC_|AWS_).*|.*_API_KEY|PYTHONDONTWRITEBYTECODE", name
    ):
        del os.environ[name]

FIRST = ("worker", "storage", "journal", "embedded", "console", "docs", "releases", "sample", "orchestration")
"""These folders have the longest files. Started first, they leave no process working alone at the end."""


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        forkserver.ensure_server()  # one for all of xdist's processes, which warms up while they collect


def pytest_collection_modifyitems(items):
    """The sort is stable, so each file keeps its order."""
    ranks = {folder: rank for rank, folder in enumerate(FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


@pytest.fixture(scope="session")
def retinue_servers(retinue_servers):
    """The servers that users' tests get, with a Postgres that neither waits for the disk nor hashes passwords slowly.

    A test that kills Postgres starts servers of its own, which have the usual settings.
    """
    url = retinue_servers.postgres()
    script = f"""
        ALTER SYSTEM SET fsync = off;
        SELECT pg_reload_conf();
        SET scram_iterations = 1;
        ALTER ROLE CURRENT_USER PASSWORD '{urlsplit(url).password}';
    """
    psql = [retinue_servers.program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(psql, input=script, text=True, stdout=subprocess.DEVNULL, check=True)
    return retinue_servers


@pytest.fixture(scope="session")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers) as lab:
        lab.start_ready_worker()
        yield lab


@pytest.fixture
def lab(shared_lab) -> Lab:
    """`tests/project` on a worker that all tests share. Its model and its tools' log start empty."""
    shared_lab.reset()
    yield shared_lab
    shared_lab.tidy()


@pytest.fixture
def new_lab(retinue_servers, tmp_path_factory):
    """Makes a lab with a database of its own and no worker, for a test that kills workers or changes settings."""
    labs = []

    def make(servers=retinue_servers, **options) -> Lab:
        labs.append(open_lab(tmp_path_factory.mktemp("lab"), servers, **options))
        return labs[-1]

    yield make
    for lab in labs:
        lab.__exit__()


@pytest.fixture
def retinue_project():
    return ROOT


@pytest.fixture
def terminal():
    """A pseudo-terminal: the end to type into and read from, and the streams for a command."""
    keyboard, device = os.openpty()
    yield keyboard, dict.fromkeys(("stdin", "stdout", "stderr"), device)
    os.close(keyboard)
    os.close(device)
