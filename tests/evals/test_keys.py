"""Evals and replays of runs whose digests are under another key than the current one."""

import pytest
from evals.moderating import counts, evaluate
from workdirs.coding import added, edit, folder, plays

from retinue import Client
from retinue.testing import Call

OLD, NEW = "an old key of some length", "a new key of some length"


def use_keys(lab, keys):
    lab.call(lab.client.close())
    lab.env["RETINUE_KEY"] = keys
    lab.client = Client(lab.project, environ=lab.env)
    return lab.start_worker()


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [("", NEW), (OLD, f"{NEW},{OLD}")])
def test_the_record_answers_after_the_key_has_changed(new_lab, tmp_path, before, after):
    lab = new_lab()
    worker = use_keys(lab, before)
    tools = "pay, receive, edit, read, write_artifact, list_artifacts"
    team = lab.team(f"workdir: {folder(lab).name}\nagents: [{{name: clerk, tools: [{tools}]}}]")
    turns = [Call("pay", amount=1), Call("receive", name="go"), edit("line 7\n", "seven\n")]
    turns += [
        Call("read", path="brief"),
        Call("write_artifact", name="n", content="x"),
        Call("list_artifacts"),
    ]
    recorded = plays(lab, *turns)
    run = lab.start(team, "go", files={"brief": b"Be brief."})
    lab.do.send(run, "go", "now")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve", output={"amount": 2})
    assert lab.wait(run).status == "succeeded"
    assert (recorded[1], recorded[4], recorded[6]) == ("paid 2", "Be brief.", '["brief","n"]')
    worker.kill()
    use_keys(lab, after)

    told = plays(lab, *turns)
    report = evaluate(lab, team, agent="clerk")
    assert (counts(report.candidates[0]), told) == ({"same": 1}, recorded)
    assert (added(lab, report.run_id, "case.1.a"), lab.do.verify(report.run_id).problems) == (["seven"], [])

    lab.do.save_cases(team, saved := tmp_path / "cases.yaml", agent="clerk")
    told = plays(lab, *turns)
    report = evaluate(lab, team, cases=saved)
    assert (counts(report.candidates[0]), told) == ({"same": 1}, recorded)
    if before:  # no guess at a case can be confirmed without the key
        held = lab.sql("SELECT digest FROM retinue.run_snapshots WHERE run_id = $1", report.run_id)
        assert {row["digest"][55] for row in held} == {"k"}

    lab.replay(lab.do.export(run, tmp_path).path)
    assert lab.marks("pay") == ["2"]
