"""The pytest fixtures."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from retinue.embedded import Stack
from retinue.testing.harness import Harness


@pytest.fixture(scope="session")
def retinue_servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """A Temporal and a Postgres for all tests, apart from the project's own."""
    servers = Stack(tmp_path_factory.mktemp("retinue"))
    try:
        yield servers
    finally:
        servers.down()


@pytest.fixture
def retinue_project(request: pytest.FixtureRequest) -> Path:
    """The folder with `workflows/`. Override this if it is not pytest's root."""
    return request.config.rootpath


@pytest.fixture
def retinue(retinue_servers: Stack, retinue_project: Path) -> Iterator[Harness]:
    """An empty database, a task queue, a scripted model and a worker, for one test."""
    with Harness(retinue_project, retinue_servers) as harness:
        harness.start_worker()
        yield harness
