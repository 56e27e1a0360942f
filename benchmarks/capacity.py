"""What one subagent costs each server, and what runs cost in the actions that Temporal Cloud bills.

python benchmarks/capacity.py
"""

import time
from collections import Counter

from rig import result, servers, serving, sql
from scale import cpu_by_process, cpu_for_each
from temporalio.api.enums.v1 import EventType
from workload import new_prompts

SUBAGENTS = 400
COUNTERS = {
    "commits": "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint",
    "bytes of WAL": "SELECT (pg_current_wal_lsn() - '0/0')::bigint",
    "bytes stored": "SELECT pg_database_size(current_database())",
    "ms in statements": "SELECT active_time FROM pg_stat_database WHERE datname = current_database()",
}
BILLED = {
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED: ("activities", 1),
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED: ("for child workflows", 2),
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: ("signals", 1),
    EventType.EVENT_TYPE_TIMER_STARTED: ("timers", 1),
}


async def actions(client, run):
    """Counts a run's actions but its start. The local activities of one workflow task count as one together."""
    history = await (await client.temporal()).get_workflow_handle(run).fetch_history()
    counts, with_markers = Counter(), set()
    for event in history.events:
        if event.event_type in BILLED:
            counts.update(dict([BILLED[event.event_type]]))
        elif event.event_type == EventType.EVENT_TYPE_MARKER_RECORDED:
            with_markers.add(event.marker_recorded_event_attributes.workflow_task_completed_event_id)
        elif child := event.child_workflow_execution_started_event_attributes.workflow_execution.workflow_id:
            counts += await actions(client, child)
    return counts + Counter({"for local activities": len(with_markers)})


def main():
    with servers() as stack, serving(stack) as (harness, worker):

        def counters():
            time.sleep(11)  # Postgres reports an idle session's statistics within 10 s
            return {name: harness.call(sql(harness, query)) for name, query in COUNTERS.items()}

        def run(team, given):
            run_id, _ = harness.call(result(harness.client, team, given))
            return run_id

        run("declared", {"inputs": new_prompts(25)})  # warms up
        counted, cpu = counters(), cpu_by_process(stack, worker)
        wide = run("declared", {"inputs": new_prompts(SUBAGENTS)})
        print(f"A subagent: {cpu_for_each(cpu, cpu_by_process(stack, worker), SUBAGENTS)}")
        print("  " + ", ".join(f"{(now - counted[name]) / SUBAGENTS:,.1f} {name}" for name, now in counters().items()))
        for name, run_id in {
            "1 subagent": run("declared", {"inputs": new_prompts(1)}),
            f"{SUBAGENTS} subagents": wide,
            "a pipeline of 3 steps for 200 items": run("pipeline", {"inputs": list(range(200))}),
            "a loop of 2 steps and 10 rounds": run("rounds", {"rounds": 10}),
            "10 delegations in a row": run("long_function", {"text": "delegate 10"}),
        }.items():
            counts = harness.call(actions(harness.client, run_id))
            parts = ", ".join(f"{count} {what}" for what, count in counts.items())
            print(f"{name}: {1 + counts.total()} actions: the start, {parts}", flush=True)


if __name__ == "__main__":
    main()
