"""The runs of `scenario_0_2.py`, as each release since 0.2.0 left them, still open and finish."""

import json
from pathlib import Path

import pytest
from releases import scenario, scenario_0_2, surface

RELEASES = sorted(Path(__file__).parent.glob("*/since_0_2"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.parent.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture(scope="module")
def carried_on(release, tmp_path_factory):
    """The release's lab once its open runs have ended, and what happened."""
    with scenario.restore(release, tmp_path_factory.mktemp("restored"), scenario_0_2.ENV) as lab:
        yield lab, scenario_0_2.carry_on(lab, release)


def test_open_runs_finish_as_on_the_release_with_no_call_repeated(carried_on, expected):
    _, happened = carried_on
    assert happened == expected["after"]
    for calls in ("tool calls", "model calls"):
        made = expected["before"][calls] + happened[calls]
        assert len(set(made)) == len(made)


def test_histories_replay(release, carried_on):
    scenario.replay_histories(carried_on[0], release)


def test_finished_runs_rerun_with_no_call_and_all_verify(carried_on):
    lab, happened = carried_on
    calls = len(lab.model.asks), scenario.tool_calls(lab)
    for run in happened["outputs"]:
        lab.do.rerun(run)
    assert {run: lab.wait(run).output for run in happened["outputs"]} == happened["outputs"]
    assert (len(lab.model.asks), scenario.tool_calls(lab)) == calls
    assert [run for run in (*happened["outputs"], *scenario_0_2.EVALS) if not lab.do.verify(run).ok] == []


def test_the_export_verifies_and_imports_with_its_files(release, expected, new_lab):
    lab = new_lab(env=scenario_0_2.ENV)
    lab.cli("verify", release / "export.jsonl")
    lab.cli("import", release / "export.jsonl")
    assert lab.do.show("finished").output == expected["before"]["exported output"]
    assert lab.cli("patch", "finished").stdout == expected["after"]["patches"]["finished"]


@pytest.mark.slow
def test_nothing_has_left_the_public_surface(release, carried_on):
    released = set((release / "surface.txt").read_text().splitlines())
    assert surface.broken_promises(released, surface.list_surface_since_0_2(carried_on[0])) == []
