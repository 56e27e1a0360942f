"""The short soak, and that its judge can say no."""

import json
import subprocess
import sys

import pytest
from lab import ROOT


@pytest.mark.slow
@pytest.mark.timeout(500)
def test_short_soak():
    done = subprocess.run([sys.executable, ROOT / "benchmarks/soak", "--short"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["faults"] == 21


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/soak")
    import judge

    return judge


@pytest.mark.parametrize(
    ("fault", "went_on", "excused"),
    [
        (("kill", 1, 10.5, 10.5), False, True),
        (("kill", 1, 12.0, 12.0), True, False),
        (("kill", 2, 10.5, 10.5), False, False),
        (("kill", 1, 20.0, 20.0), False, False),
        (("term", 1, 10.5, 11.0), False, False),
        (("postgres crash", None, 10.5, 15.0), False, False),
        (("disk full", 1, 10.5, 15.0), False, False),
        (("cancel", None, 10.5, 10.6, "o"), False, True),
        (("cancel", None, 10.5, 10.6, "another"), False, False),
    ],
)
def test_only_a_call_in_flight_on_the_stricken_worker_may_be_repeated(judge, fault, went_on, excused):
    calls = [judge.Made("o/a", "turn 1", 1, 10, 11), judge.Made("o/a", "turn 1", 3, 30, 31)]
    calls += [judge.Made("o/a", "price", 1, 11.5, 11.8)] * went_on
    assert (not list(judge.needless_repeats(calls, [judge.Fault(*fault)]))) == excused


def test_a_worker_that_wakes_superseded_may_make_one_call_and_no_more(judge):
    successor = [judge.Made("o/a", "price", 2, 25, 26), judge.Made("o/a", "turn 2", 2, 26, 27)]
    first, second = judge.Made("o/a", "price", 1, 30.1, 30.4), judge.Made("o/a", "turn 2", 1, 30.5, 30.8)
    freeze = [judge.Fault("freeze", 1, 10, 30)]
    assert not list(judge.needless_repeats([*successor, first], freeze))
    assert len(list(judge.needless_repeats([*successor, first, second], freeze))) == 1


def test_an_effect_must_happen_exactly_once(judge):
    acts = [("o/a", "pay"), ("o/a", "pay"), ("o", "mail")]
    problems = ["pay acted 2 times for o/a", "pay acted 0 times for o/b"]
    calls = [judge.Made(*act, 1, 0, result="done") for act in acts]
    assert list(judge.effects_not_made_once({"o": "orders"}, calls)) == problems
