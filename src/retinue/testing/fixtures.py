"""The pytest fixtures that `pytest_plugins = ["retinue.testing"]` gives a project's tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from retinue.embedded import Stack
from retinue.testing.harness import Harness


@pytest.fixture(scope="session")
def retinue_servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """Gives all tests one Temporal and one Postgres, which are separate from the project's own."""
    servers = Stack(tmp_path_factory.mktemp("retinue"))
    try:
        yield servers
    finally:
        servers.down()


@pytest.fixture
def retinue_project(request: pytest.FixtureRequest) -> Path:
    """Gives the folder that holds `workflows/`. Override this fixture if that is not pytest's root."""
    return request.config.rootpath


@pytest.fixture
def retinue(retinue_servers: Stack, retinue_project: Path) -> Iterator[Harness]:
    """Gives one test an empty database, a task queue, a scripted model and a running worker."""
    with Harness(retinue_project, retinue_servers) as harness:
        harness.start_worker()
        yield harness
