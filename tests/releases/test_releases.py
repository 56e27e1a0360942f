"""What each release stored still opens, its open runs still finish, and all that it offered is still there.

`record.py` makes the folders. `0.1.0` is from before `scenario.py`, and has runs and tests of its own.
"""

import functools
import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from lab import attempts
from releases import scenario, surface

FIRST = Path(__file__).with_name("0.1.0")
LATER = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))

every_release = pytest.mark.parametrize("release", [FIRST, *LATER], ids=lambda path: path.name)
later_releases = pytest.mark.parametrize("release", LATER, ids=lambda path: path.name)


def expected(release):
    return json.loads((release / "expected.json").read_text())


def unverified(lab):
    return [run.run_id for run in lab.do.runs() if not lab.do.verify(run.run_id).ok]


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    """Gives a release's lab, which all of these tests share."""
    with ExitStack() as labs:
        yield functools.cache(
            lambda release: labs.enter_context(scenario.restore(release, tmp_path_factory.mktemp("restored")))
        )


@pytest.fixture(scope="module")
def carried_on(restored):
    """Finishes a release's open runs, once, and gives its lab and what happened."""
    return functools.cache(lambda release: (restored(release), scenario.carry_on(restored(release), release)))


@pytest.fixture(scope="module")
def first(restored):
    """The first folder's lab, with a worker. The file `hold` keeps the run of 501 tasks from going on."""
    lab = restored(FIRST)
    lab.model.script = lambda ask: ask.news[0]
    (lab.project / "hold").touch()
    lab.start_worker()
    return lab


@every_release
def test_histories_replay(release, restored):
    scenario.replay_histories(restored(release), release)


@every_release
def test_the_export_verifies_and_imports(release, new_lab):
    lab = new_lab()
    lab.cli("verify", release / "export.jsonl")
    lab.cli("import", release / "export.jsonl")
    output = "value of done" if release == FIRST else expected(release)["before"]["exported output"]
    assert lab.do.show("finished").output == output


def test_the_first_open_runs_finish_and_finished_ones_are_reused(first):
    lab = first
    lab.do.resume("paused")
    for review in lab.do.reviews():
        lab.do.decide(review.review_id, "approve")
    outputs = {"in-review": "paid 5", "mid-call": "value of busy", "paused": "paused"}
    assert {run: lab.wait(run).output for run in outputs} == outputs
    assert attempts(lab.do.show("mid-call").tasks[1]) == ["interrupted", "succeeded"]
    for latest in (False, True):
        assert all(task.reused for task in lab.wait(lab.do.rerun("finished", latest=latest)).tasks)
    assert "an older Retinue did not record" in lab.cli("rerun", "finished", "--latest", "--dry-run").stdout
    assert [ask.turn for ask in lab.model.asks] == [2] * 4
    assert unverified(lab) == []


@pytest.mark.slow
def test_the_first_sharded_run_finishes(first):
    (first.project / "hold").unlink()
    assert first.wait("sharded", timeout=180).output == str(500 * 501)
    assert first.do.verify("sharded").ok


@later_releases
def test_open_runs_finish_with_no_call_repeated(release, carried_on):
    """The tool calls hold their idempotency keys, so those are compared too."""
    _, happened = carried_on(release)
    before, after = expected(release)["before"], expected(release)["after"]
    assert happened["outputs"] == after["outputs"]
    for calls in ("tool calls", "model calls"):
        assert happened[calls] == after[calls]
        made = [call for call in before[calls] + happened[calls] if ": decline " not in call]  # that tool never acts
        assert len(set(made)) == len(made)


@later_releases
def test_a_resumed_agent_sends_its_model_the_conversation_that_the_release_would(release, carried_on):
    assert carried_on(release)[1]["resumed requests"] == expected(release)["after"]["resumed requests"]


@later_releases
@pytest.mark.parametrize("rows", ["tasks", "reviews"])
def test_identities_versions_keys_and_review_ids_are_those_of_the_release(release, carried_on, rows):
    def comparable(found):
        """A rerun has a random root, from which the ids of its reviews follow."""
        return [re.sub(r"^(stopped\S*) r[0-9a-f]{15}", r"\1", row) for row in found[rows]]

    assert comparable(carried_on(release)[1]) == comparable(expected(release)["after"])


@later_releases
def test_journal_keys_are_those_of_the_release(release, carried_on):
    """The release also copied `once` calls into a rerun's journal that the rerun never made."""
    found, released = set(carried_on(release)[1]["journals"]), set(expected(release)["after"]["journals"])
    assert found <= released
    assert all(row.startswith(("failed ", "stopped")) and " once " in row for row in released - found)


@later_releases
def test_effects_keep_their_keys_and_a_forks_copies_are_merged(release, carried_on):
    """The name of a tool that a tool called had its caller's key in front."""
    released = [re.sub(r" [0-9a-f]{32}/", " ", row) for row in expected(release)["after"]["effects"]]
    assert carried_on(release)[1]["effects"] == sorted(row for row in released if not row.startswith("forked "))


@later_releases
def test_a_changed_fork_is_shown_the_calls_that_the_release_made(release, carried_on):
    lab, _ = carried_on(release)
    calls, fork = scenario.tool_calls(lab), lab.do.fork("forked", "changed")
    review = lab.reviews(fork)[0]
    lab.do.cancel(fork)
    lab.wait(fork)
    assert {(call.run_id, "finished" in str(call.arguments)) for call in review.earlier} == {("finished", True)}
    assert [call for call in scenario.tool_calls(lab) if call not in calls and ": send " in call] == []


@later_releases
@pytest.mark.parametrize("files", [("export", "fork"), ("fork", "export")])
def test_a_run_and_its_fork_import_into_one_ledger_in_either_order(release, files, new_lab):
    """A fork of 0.1.0 has copies of its parent's effects. A later one has marks, with no arguments."""
    lab, acts = new_lab(), sum(row.startswith("finished ") for row in expected(release)["after"]["effects"])
    for name in files:
        lab.do.import_run(release / f"{name}.jsonl")
        only_marks = name == files[0] == "fork" and not release.name.startswith("0.1.0")
        [counts] = lab.sql("SELECT count(*), count(arguments) FROM retinue.effects")
        assert tuple(counts) == (acts, 0 if only_marks else acts)
    assert ({row[0] for row in lab.sql("SELECT run_id FROM retinue.effects")}, unverified(lab)) == ({"finished"}, [])


@later_releases
@pytest.mark.parametrize("latest", [True, False])
def test_finished_runs_rerun_with_no_call_and_all_verify(release, carried_on, latest):
    lab, _ = carried_on(release)
    calls = len(lab.model.asks), scenario.tool_calls(lab)
    outputs = {run: lab.do.show(run).output for run in (*scenario.FINISHED, "in-function", "in-revision")}
    for run in outputs:
        lab.do.rerun(run, latest=latest)
    for run, output in outputs.items():
        rerun = lab.wait(run)
        assert (rerun.output, {task.reused for task in rerun.tasks}) == (output, {True}), run
    assert (len(lab.model.asks), scenario.tool_calls(lab)) == calls
    assert unverified(lab) == []


@later_releases
def test_nothing_has_left_the_public_surface(release, carried_on):
    released = set((release / "surface.txt").read_text().splitlines())
    assert surface.broken_promises(released, surface.list_surface(carried_on(release)[0])) == []


def test_a_removal_and_a_new_requirement_break_a_promise_but_an_addition_does_not():
    released = {"f: takes a", "f: requires a", "f: takes b"}
    assert surface.broken_promises(released, {"f: takes a", "f: takes b", "f: takes c", "g: requires a"}) == []
    assert surface.broken_promises(released, {"f: takes a", "f: takes c", "f: requires c"}) == [
        "gone: f: takes b",
        "new: f: requires c",
    ]
