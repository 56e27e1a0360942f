"""A fan-out's inputs do not pass through its workflow all at once, since each pass copies them many times."""

import pytest
from lab import open_lab

PARTS = """
    from activities.marks import in_worker, note

    from retinue import subagent
    from retinue.worker.payloads import _JsonConverter

    to_payload = _JsonConverter.to_payload


    def measured(converter, value):
        payload = to_payload(converter, value)
        note("payloads", len(payload.data))
        return payload


    if in_worker():
        _JsonConverter.to_payload = measured


    @subagent
    async def begins(text: str) -> str:
        return text[:2]
"""
TEAM = """
    from activities.parts import begins

    from retinue import Run, team


    @team
    async def in_python(run: Run, texts: list[str]):
        return await run.map(begins, texts)
"""
STEPS = """
    steps:
      - {id: each, agent: begins, for_each: "${{ input.texts }}"}
"""
ITEMS = """
    steps:
      - {id: each, agent: begins, for_each: "${{ input.texts }}", input: "x${{ item }}"}
    output: {items: "${{ tasks.each | map(attribute='item') | map('length') }}", outputs: "${{ steps.each }}"}
"""
BATCH = 50_000
TEXTS = [f"{number % 15:02}" * 10_000 for number in range(20)]
"""400 KB, with some texts twice."""


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    files = {"activities/parts.py": PARTS, "workflows/large.py": TEAM, "workflows/in_steps.yaml": STEPS}
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=files) as lab:
        lab.start_ready_worker(constants={"BATCH_BYTES": BATCH})
        yield lab


def identities(lab, run):
    return lab.sql("SELECT key, identity, input FROM retinue.tasks WHERE run_id = $1 AND depth = 1 ORDER BY n", run)


@pytest.mark.slow
@pytest.mark.parametrize("team", ["in_python", "in_steps"])
def test_no_message_holds_much_more_than_a_batch(lab, team):
    run = lab.run(team, {"texts": TEXTS})
    assert run.output == [text[:2] for text in TEXTS]
    assert max(map(int, lab.marks("payloads"))) < BATCH + 25_000
    assert lab.do.verify(run.run_id).ok


def test_a_task_is_the_same_whether_or_not_its_input_went_by_reference(lab):
    by_value, by_reference = (lab.run(team, {"texts": TEXTS}).run_id for team in ("in_python", "in_steps"))
    assert [row[1:] for row in identities(lab, by_value)] == [row[1:] for row in identities(lab, by_reference)]


def test_a_later_step_gets_large_items_whole(lab):
    run = lab.run(lab.team(ITEMS), {"texts": ["a" * 5000, "b", "c" * 6000]})
    assert run.output == {"items": [5000, 1, 6000], "outputs": ["xa", "xb", "xc"]}


def test_a_workflow_that_no_client_of_retinue_has_recorded_gets_its_large_input(lab):
    run = lab.call(
        lab.do.temporal().start_workflow(
            "in_steps", {"texts": TEXTS}, id="unrecorded", task_queue=lab.env["RETINUE_TASK_QUEUE"]
        )
    )
    assert lab.call(run.result()) == [text[:2] for text in TEXTS]
