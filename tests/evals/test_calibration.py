"""`review: {sample}`, and what `calibrate` makes of the reviews."""

import pytest
from evals.moderating import classifier, moderation, review_all
from lab import until

from retinue.types.options import ReviewPolicy


def test_a_sample_takes_its_share():
    picked = sum(ReviewPolicy(sample=0.05).samples("run", number) for number in range(10_000))
    assert 430 < picked < 570


@pytest.mark.slow
def test_sampled_reviews_make_confident_errors_known(lab):
    doubted, wrong = set(range(4)), {0, 1, *range(4, 40, 2)}
    team, lab.model.script = moderation(lab, "{below: 0.7, sample: 0.5}"), classifier(doubted=doubted, old=wrong)
    run = lab.start(team, list(range(40)))
    until(lambda: sum(map(lab.do.overview(run).counts.get, ("succeeded", "needs_review"), (0, 0))) == 40)
    sampled = {int(one.task_key.split(".")[1]) for one in lab.do.reviews(run) if "at random" in one.question}
    assert 0 < len(sampled) < 36 and not sampled & doubted
    review_all(lab, run, 4 + len(sampled))

    found = lab.json("calibrate", team, "--agent", "classifier")
    errors, unknown = len(sampled & wrong), 36 - len(sampled)
    assert (found["outputs"], found["wrong"], found["unknown"], found["current"]) == (40, 2 + errors, unknown, 0.7)
    rows = {row.pop("below"): row for row in found["thresholds"]}
    assert [rows[below]["share_reviewed"] for below in (0.4, 0.45, 0.9, 0.95)] == [0, 0.1, 0.1, 1]
    assert [rows[below]["errors_passed"] for below in (0.4, 0.7, 0.95)] == [2 + errors, errors, 0]
    assert rows[0.7]["unknown_passed"] == unknown
    assert rows[0.7]["estimated_errors_passed"] == pytest.approx(36 * errors / len(sampled))
    assert f"Nobody has reviewed {unknown} of the outputs" in lab.cli("calibrate", team, "--agent", "classifier").stdout


@pytest.mark.slow
def test_a_sampled_output_passes_at_the_deadline_and_stays_unknown(lab):
    team, lab.model.script = moderation(lab, "{sample: 1, deadline: 100ms, otherwise: reject}"), classifier()
    assert [task.status for task in lab.run(team, [1]).tasks] == ["succeeded"]
    found = lab.do.calibrate(team, "classifier")
    assert (found.unknown, found.thresholds[0].estimated_errors_passed) == (1, None)

    for share, reviews in ((0, 0), (1, 1)):
        review = f"{{sample: {share}, deadline: 100ms}}"
        group = f"agents: [same]\nsteps: [{{id: g, review: {review}, steps: [{{id: s, agent: same, input: 1}}]}}]"
        run = lab.run(lab.team(group))
        assert (run.status, len(lab.do.reviews(run.run_id, decided=True))) == ("succeeded", reviews)
