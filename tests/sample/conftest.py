import pytest
from lab import ROOT, open_lab


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    """The repository's own project."""
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, source=ROOT) as lab:
        lab.start_ready_worker()
        yield lab
        lab.cli("down")
