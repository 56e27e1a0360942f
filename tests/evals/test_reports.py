"""An eval of recorded tasks, from the reviewers' verdicts to the report."""

import json
import random

import pytest
from evals.moderating import NEW, OLD, OTHER, classifier, counts, evaluate, moderation, number_in, review_all, verdict

from retinue import RetinueError
from retinue.evals.intervals import finding, paired_interval
from retinue.testing import Answer, Reply


def record(lab, posts, doubted, old, rejected=(), **wrong_on):
    team, lab.model.script = moderation(lab), classifier(doubted=doubted, old=old, **wrong_on)
    return team, review_all(lab, lab.start(team, list(range(posts))), len(doubted), rejected).run_id


def test_verdicts_are_labels_and_the_rest_is_only_a_baseline(lab):
    team, run = record(lab, 6, doubted={0, 1, 2}, old={1, 2, 3}, rejected={2}, new={0, 2, 4})
    lab.do.fail(run, "classify.3")
    before = lab.do.stats().model_dump(include={"agents", "teams", "models"})
    done = lab.cli("eval", team, "--agent", "classifier", "--model", NEW, "--json", "--fail-under", "0.6", status=1)
    report = json.loads(done.stdout)
    assert (report["cases"], report["labels"]) == (6, {"expected": 2, "avoid": 2, "neither": 2})
    [new] = report["candidates"]
    assert [new[name] for name in ("passed", "failed", "diverged", "same", "changed", "score")] == [2, 2, 0, 1, 1, 0.5]
    assert (report["baseline"]["score"], new["difference"]["finding"]) == (0.25, "too few cases to tell")
    assert [(one["name"][-1], one["change"] or one["outcome"]) for one in report["notable"]] == [
        ("0", "regression"), ("2", "failed"), ("4", "changed"), ("1", "improvement"), ("3", "improvement"),
    ]  # fmt: skip
    assert report["notable"][0]["changes"] == [{"where": "verdict", "wanted": "remove", "got": "allow"}]
    assert "scores 0.5, which is under 0.6" in done.stderr
    assert (new["usd"] > 0, new["tokens"] > 0, report["baseline"]["usd"]) == (True, True, None)

    name = report["run_id"]
    assert lab.do.show(name).output["candidates"][0]["score"] == 0.5
    assert lab.do.stats().model_dump(include={"agents", "teams", "models"}) == before
    assert (lab.do.reviews(name, decided=True), lab.do.verify(name).problems) == ([], [])


@pytest.mark.slow
def test_of_200_tasks_with_40_corrected_the_12_wrong_ones_are_reported(lab):
    from scipy import stats

    corrected, approved = set(range(0, 200, 5)), set(range(1, 200, 5))
    wrong = {*sorted(corrected)[:5], *sorted(approved)[:7]}
    team, run = record(lab, 200, doubted=corrected | approved, old=corrected, new=wrong)
    report = lab.json("eval", team, "--agent", "classifier", "--since", "30d", "--model", NEW, "--limit", "200")
    [new] = report["candidates"]
    assert (report["cases"], new["failed"], new["passed"], new["same"], new["changed"]) == (200, 12, 68, 120, 0)
    failed = [one for one in report["notable"] if one["outcome"] == "failed"]
    assert {one["name"] for one in failed} == {f"{run}/classify.{number}" for number in wrong}
    assert [one["change"] for one in report["notable"][:13]] == [*["regression"] * 7, *[None] * 5, "improvement"]

    labelled = sorted(corrected | approved)
    pairs = [[float(number not in mistakes) for number in labelled] for mistakes in (wrong, corrected)]
    assert new["difference"]["interval"] == pytest.approx(tuple(stats.ttest_rel(*pairs).confidence_interval(0.95)))
    assert new["difference"]["finding"] == "better"

    text = lab.cli("report", report["run_id"], "--limit", "3", "--fail-under", "0.85").stdout
    assert f"{NEW} against record: better" in text
    assert "correct" not in text
    case = lab.cli("report", report["run_id"], failed[0]["case"]).stdout
    assert [line.split() for line in case.splitlines() if "+ " in line] == [["+", "verdict", "remove"]]


@pytest.mark.slow
def test_a_fork_is_no_starting_point_and_the_interval_is_within_what_can_be(lab):
    team, run = record(lab, 3, doubted={0, 1, 2}, old={1}, new={0, 2})
    lab.model.script, script = lambda ask: verdict(0), lab.model.script
    lab.wait(lab.do.fork(run, instructions={"classifier": "An experiment."}))
    lab.model.script, before = script, len(lab.model.asks)
    report = evaluate(lab, team, agent="classifier", run=run, candidates=[{"model": NEW}])
    assert {"Moderate." in ask.instructions for ask in lab.model.asks[before:]} == {True}
    assert not any("has changed" in note for note in report.notes)
    assert report.candidates[-1].difference.interval == (-1, 1)


@pytest.mark.slow
def test_the_interval_is_scipys_for_any_number_of_pairs():
    from scipy import stats

    for count in (2, 3, 4, 5, 30, 31, 5000):
        gains = [random.Random(count + index).uniform(-1, 1) for index in range(count)]
        assert paired_interval(gains) == pytest.approx(tuple(stats.ttest_1samp(gains, 0).confidence_interval(0.95)))


@pytest.mark.parametrize(
    ("better", "worse", "equal", "found"),
    [
        (1, 0, 0, "too few cases to tell"),
        (5, 0, 0, "too few cases to tell"),
        (0, 0, 30, "too few cases to tell"),
        (10, 9, 20, "too few cases to tell"),
        (6, 0, 10, "better"),
        (2, 15, 100, "worse"),
        (0, 0, 60, "the same"),
        (10, 9, 1000, "the same"),
    ],
)
def test_what_the_differences_show(better, worse, equal, found):
    gains = [1] * better + [-1] * worse + [0] * equal
    assert finding(gains, paired_interval(gains)) == found


@pytest.mark.slow
def test_candidates_samples_repeats_and_the_dry_run(lab):
    team, _ = record(lab, 8, doubted=set(range(8)), old=set(), other={1})
    (lab.project / "new.md").write_text("Be strict.")
    flags = ["eval", team, "--agent", "classifier", "--model", NEW, "--model", OTHER, "--repeat", "2"]
    flags += ["--instructions", "classifier=@new.md"]
    lab.model.asks.clear()
    forecast = lab.json(*flags, "--dry-run")
    assert (forecast["cases"], forecast["trials"], lab.model.asks) == (8, 32, [])
    report = lab.json(*flags)
    assert {ask.instructions for ask in lab.model.asks} == {"Be strict."}
    assert [(one["name"], one["passed"], one["failed"]) for one in report["candidates"]] == [
        (f"{NEW}, new.md", 16, 0), (f"{OTHER}, new.md", 14, 2),
    ]  # fmt: skip
    for likely, real in zip(forecast["candidates"], report["candidates"], strict=True):
        assert likely["usd"] == pytest.approx(real["usd"] * 16, rel=0.2)

    def sampled(seed):
        lab.model.asks.clear()
        evaluate(lab, team, agent="classifier", sample=3, seed=seed)
        return frozenset(ask.prompt for ask in lab.model.asks)

    assert sampled(1) == sampled(1)
    assert len(lab.model.asks) == 3
    assert any(sampled(seed) != sampled(1) for seed in range(2, 9))
    assert lab.do.forecast_eval(team, agent="classifier", text="post 7").cases == 1
    lab.run(team, [20, 21], labels={"customer": "acme"})
    assert lab.json("eval", team, "--agent", "classifier", "--label", "customer=acme", "--dry-run")["cases"] == 2


@pytest.mark.slow
def test_the_team_is_the_recorded_one_unless_latest(lab):
    team, run = record(lab, 2, doubted={0}, old=set())
    lab.do.fork(run, id=f"{run}-fork")
    lab.wait(f"{run}-fork")
    path = lab.project / f"workflows/{team}.yaml"
    path.write_text(path.read_text().replace("Moderate.", "Moderate well."))
    lab.model.asks.clear()
    report = evaluate(lab, team, agent="classifier")
    assert (report.cases, report.labels["expected"]) == (2, 1)  # the fork's reused tasks count once
    assert "--latest tries that" in report.notes[0]
    report = evaluate(lab, team, agent="classifier", candidates=[{"latest": True}], run_baseline=True)
    assert sorted(ask.instructions for ask in lab.model.asks) == ["Moderate well."] * 2 + ["Moderate."] * 4
    assert (report.baseline.name, report.candidates[1].difference.pairs) == ("baseline", 1)
    assert report.run_id in lab.do.forget(f"{run}-fork").shared_with


@pytest.mark.slow
def test_a_deadline_is_no_verdict_and_feedback_is_no_baseline(lab):
    team = moderation(lab, "{below: 0.7, deadline: 100ms, otherwise: approve}")
    lab.model.script = classifier(doubted={0})
    lab.run(team, [0])
    assert lab.do.forecast_eval(team, agent="classifier").labels["neither"] == 1

    team = moderation(lab, "always")
    lab.model.script = lambda ask: verdict(1, wrong=ask.turn == 1)
    run = lab.start(team, [1])
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="No.")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    lab.wait(run)
    case = lab.do.eval_case(evaluate(lab, team, agent="classifier").run_id, 1)
    assert (case.expected, case.avoid) == (verdict(1), [verdict(1, wrong=True)])
    assert [(trial.output, trial.outcome) for trial in case.trials] == [(verdict(1, wrong=True), "failed")] * 2


@pytest.mark.slow
def test_a_budget_pauses_an_eval_and_a_rerun_does_what_failed(lab):
    team, _ = record(lab, 4, doubted={0, 1, 2, 3}, old=set())
    lab.model.script = lambda ask: Reply(400) if ask.prompt == "post 2" else verdict(number_in(ask.prompt))
    run = lab.do.start_eval(team, agent="classifier", budget=10, candidates=[{"model": NEW}])
    lab.until_status(run, "paused")
    assert counts(lab.do.eval_report(run).candidates[0]) == {"unfinished": 4}
    lab.cli("report", run, "--fail-under", "0", status=3)
    lab.do.resume(run, budget="1m")
    lab.wait(run)
    [new] = lab.do.eval_report(run).candidates
    assert (counts(new), new.errors) == ({"passed": 3, "failed": 1}, 1)

    lab.model.asks.clear()
    lab.model.script = classifier()
    lab.wait(lab.do.rerun(run))
    assert [ask.prompt for ask in lab.model.asks] == ["post 2"]
    [again] = lab.do.eval_report(run).candidates
    assert (counts(again), again.tokens) == ({"passed": 4}, pytest.approx(new.tokens, rel=0.5))
    assert lab.do.verify(run).problems == []
    for refused in (lambda: lab.do.fork(run), lambda: lab.do.rerun(run, model=OLD)):
        with pytest.raises(RetinueError, match="is an eval"):
            refused()


SCORERS = """
from pydantic_evals.evaluators import EqualsExpected

same = EqualsExpected()

def allows(output):
    return output["verdict"] == "allow", "It is about allowing."

async def breaks(input):
    return "yes" if input == "post 1" else None
"""


@pytest.mark.slow
def test_each_kind_of_scorer(lab):
    team, _ = record(lab, 3, doubted={0, 1}, old=set(), new={1})
    (lab.project / "scorers.py").write_text(SCORERS)
    classify = lab.model.script

    def script(ask):
        if "passes this rule" not in ask.instructions:
            return classify(ask)
        return Answer({"passed": json.loads(ask.prompt)["output"]["verdict"] == "allow"}, reasoning="It is harsh.")

    def scored(**scorers):
        report = evaluate(lab, team, agent="classifier", candidates=[{"model": NEW}], **scorers)
        return report, counts(report.candidates[0])

    lab.model.script = script
    assert scored(fields=["verdict"])[1] == {"passed": 1, "failed": 1, "same": 1}
    assert scored(checks=["output == expected"])[1] == {"passed": 1, "failed": 1, "same": 1}
    assert scored(checks=["${{ input != 'post 2' }}"])[1] == {"passed": 2, "failed": 1}
    report, _ = scored(scorers=["scorers.py:allows", "scorers.py:same"])
    assert report.candidates[0].scores == {"allows": pytest.approx(1 / 3), "same": 0.5}
    assert report.notable[0].reasons == {"allows": "It is about allowing."}

    report, found = scored(scorers=["scorers.py:breaks"])
    assert (found, report.candidates[0].scorer_errors) == ({"same": 2, "unscored": 1}, 1)
    assert "no score" in lab.cli("report", report.run_id, "--fail-under", "0", status=1).stderr

    lab.model.asks.clear()
    report, found = scored(judges=["It must be lenient."], judge_model=OTHER)
    assert (found, report.scorers[0].model_labelled) == ({"passed": 1, "failed": 2}, True)
    assert (report.notable[0].change, report.notable[0].reasons) == ("regression", {"judge": "It is harsh."})
    assert sum(ask.model == "gpt-4o-mini" for ask in lab.model.asks) == 4  # an unchanged output is judged once
    assert "model-labelled" in lab.cli("report", report.run_id).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "clasifier"}, "Did you mean 'classifier'"),
        ({}, "The record has no ended task of classifier"),
        ({"fields": ["verdikt"]}, "Did you mean 'verdict'"),
        ({"checks": ["outpt == 1"]}, "Did you mean 'output'"),
        ({"scorers": ["../x.py:f"]}, "The project has no file"),
        ({"repeat": 0}, "--repeat must be"),
        ({"cases": "x.csv", "since": "1d"}, "does not go with --cases"),
        ({"candidates": [{"model": OLD}], "budget": "1usd"}, "needs the price"),
    ],
)
def test_a_mistake_is_refused_before_the_start(lab, options, message):
    with pytest.raises(RetinueError, match=message):
        lab.do.start_eval(moderation(lab), **{"agent": "classifier"} | options)
