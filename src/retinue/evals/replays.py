"""Whether a replay did all that its record has, and came to the same end."""

from collections import Counter

from retinue.evals.results import read_page
from retinue.journal.context import RunConfig
from retinue.journal.playback import read_recording, text_diff
from retinue.storage import queries
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.evals import RecordedCall, key_within, same_value


async def first_difference(reader: Reader, root_id: str) -> str | None:
    """A request that is not on record comes first, then the run's end, and then a request that was never made."""
    run = await RunConfig.read(reader, root_id)
    if not (run.evaluation and run.evaluation.is_replay):
        raise RetinueError(f"Run {run.root.run_id} is no replay.")
    [case] = (await read_page(reader, run.evaluation, 0)).values()
    tasks = (await queries.tasks.subtrees(reader, [root_id]))[1:]
    if not tasks:
        return f"It did not start: {(await reader.snapshot_value(run.root.error))['message']}"
    trial = tasks[0]
    for left in await queries.evals.divergences(reader, [trial.task_id]):
        return f"Task {key_within(left.key, trial.key)}: {(await reader.snapshot_value(left.error))['message']}"

    source = await queries.runs.get(reader, case.run["id"])
    assert source
    values = await reader.snapshot_values([trial.error, trial.output, source.error, source.output])
    if trial.error and not source.error:
        return f"It fails, and succeeded on record: {values[trial.error]['message']}"
    if source.error and not trial.error:
        return f"It succeeds, and failed on record: {values[source.error]['message']}"

    recording, keys = await read_recording(reader, case.recording), {t.task_id: t.key for t in tasks}
    made = Counter(
        (key_within(keys[call.task_id], trial.key), call.kind, call.request_hash)
        for call in await queries.tasks.journals(reader, list(keys))
    )
    # A function that was sent back made calls in its earlier passes, and a replay makes only the last pass.
    revised = {task for task, reviews in recording.reviews.items() if len(reviews) > 1}
    for call in recording.calls:
        if _is_request(call) and call.task not in revised:
            made[which := (call.task, call.kind, call.request_hash)] -= 1
            if made[which] < 0:
                what = f"call of {call.name}" if call.kind == "tool" else f"model request {call.position}"
                diff = text_diff(await reader.snapshot_value(call.arguments), None)
                return f"Task {call.task}: the recorded {what} is no longer made.\n{diff}"
    if not same_value(before := values.get(source.output), now := values.get(trial.output)):
        return f"The run's output differs from the record.\n{text_diff(before, now)}"
    return None


def _is_request(call: RecordedCall) -> bool:
    """A call that a tool made is not, since that tool does not run. Its key begins with the outer call's."""
    return call.kind == "model" or (call.kind == "tool" and "/" not in call.position.rpartition(f"{call.name}:")[0])
