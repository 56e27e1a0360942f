"""What someone sees who has only Temporal's own tools."""

import json

import pytest
from lab import until


def test_each_subagent_is_a_named_activity_with_readable_payloads(lab):
    run = lab.start_plain("summed", {"names": ["a"]})
    history = lab.history(run).events
    scheduled = [e for e in history if e.HasField("activity_task_scheduled_event_attributes")]
    work, same = (event.activity_task_scheduled_event_attributes for event in scheduled)
    assert (work.activity_type.name, same.activity_type.name) == ("work", "same")
    assert json.loads(work.input.payloads[0].data)["input"] == "a"
    assert json.loads(scheduled[0].user_metadata.summary.data) == "work.0"
    assert (same.retry_policy.initial_interval.seconds, same.heartbeat_timeout.seconds) == (1, 30)
    results = [e.activity_task_completed_event_attributes.result.payloads for e in history]
    assert [json.loads(result[0].data)["output"] for result in results if result] == ["A", ["A"]]
    assert '["A"]' in lab.temporal("workflow", "result", "-w", run)
    assert lab.call(lab.handle(run).query("status")) == {
        "status": "succeeded", "tasks": {"succeeded": 2}, "open_reviews": [],
    }  # fmt: skip


@pytest.mark.parametrize(
    ("team", "given", "cause"),
    [("summed", {"names": [1]}, "names.0: Input should be a valid string"), ("sumed", {}, "Did you mean 'summed'?")],
)
def test_a_bad_start_fails_at_once_and_leaves_its_id_free(lab, team, given, cause):
    run = lab.start_plain(team, given)
    assert cause in lab.history(run).events[-1].workflow_execution_failed_event_attributes.failure.message
    assert cause in lab.do.show(run).error
    lab.start_plain("summed", {"names": ["a"]}, run)
    assert until(lambda: lab.do.show(run).output) == ["A"]
