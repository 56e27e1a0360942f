"""Verifies what is in the database: one run, or all of them."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from retinue.integrity.evidence import read_evidence
from retinue.integrity.register import check_register
from retinue.integrity.rows import Row
from retinue.integrity.streaming import stream_rows
from retinue.integrity.temporal_requests import Connect
from retinue.integrity.verification import HistoryEvidence, finish_verification
from retinue.integrity.verifier import RunVerifier
from retinue.integrity.views import RecordVerification, Verification
from retinue.storage import queries
from retinue.storage.rows import RunRow
from retinue.storage.store import Store
from retinue.types.errors import NotFound, RetinueError


async def verify_run(connect: Connect | None, store: Store, run: RunRow, seal: str | None) -> Verification:
    """Checks a run's rows, and compares them with `seal` and, unless `connect` is None, with Temporal's history."""
    evidence = await read_evidence(connect, store, run) if connect and not run.forgotten_at else HistoryEvidence()

    async def check(rows: AsyncIterator[Row]) -> Verification:
        verifier = RunVerifier(store)
        async for row in rows:
            verifier.add(row)
        return finish_verification(verifier, evidence, seal)

    return await stream_rows(store, run.run_id, check)


async def verify_all_runs(
    connect: Connect, store: Store, seal: str | None, progress: Callable[[int, int], object] | None
) -> RecordVerification:
    """Checks the register, and then each run. Runs may start, end and be archived meanwhile."""
    register = await check_register(store, seal)
    problems, uncovered, failed = register.problems, [], []
    temporal: Connect | None = connect
    try:
        await connect()  # once, so that each run does not wait for a server that is down
    except RetinueError as error:
        temporal = None
        uncovered.append(str(error))
    checked = partly_covered = 0
    for done, run_id in enumerate(register.run_ids, 1):
        if run := await queries.runs.get(store, run_id):
            with suppress(NotFound):  # it has just been archived
                found = await verify_run(temporal, store, run, register.witnessed.get(run_id))
                checked, partly_covered = checked + 1, partly_covered + bool(found.uncovered)
                failed += [] if found.ok else [found]
        elif await queries.register.has_no_execution(store, run_id):
            problems.append(f"Run {run_id} names an execution that is gone.")
        if progress:
            progress(done, len(register.run_ids))
    if seal is None:
        uncovered.append(
            "No seal was given, so someone who removed a run together with its entries in the register would pass."
        )
    if register.archived_since:
        uncovered.append(f"Archived since that seal: {len(register.archived_since):,}. Verify their files.")
    if partly_covered:
        uncovered.append(f"Not covered whole: {partly_covered:,} of the runs. `retinue verify RUN` says why.")
    return RecordVerification(
        ok=not (problems or failed),
        problems=problems,
        failed=failed,
        uncovered=uncovered,
        archived_since=register.archived_since,
        seal=register.seal,
        runs=checked,
    )
