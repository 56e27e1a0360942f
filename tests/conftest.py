import os
import re

import pytest

pytest.register_assert_rewrite("lab", "retinue.testing")

from lab import ROOT, Lab, open_lab  # noqa: E402

pytest_plugins = ["retinue.testing"]

for name in list(os.environ):
    if re.fullmatch(
        r"(RETINUE_(?!CACHE)|TEMPORAL_|OTEL_|OPENAI_|ANTHROPIC_).*|.*_API_KEY|PYTHONDONTWRITEBYTECODE", name
    ):
        del os.environ[name]


@pytest.fixture(scope="session")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers) as lab:
        lab.start_worker()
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
