"""Checks that the database has the runs that its register lists, and computes the seal over all of them."""

from collections import defaultdict
from dataclasses import dataclass, field

from retinue.storage import queries
from retinue.storage.bulk import read_consistently
from retinue.storage.erasures import erasures_of
from retinue.storage.queries.register import RegisterEntry
from retinue.storage.store import Reader, Store
from retinue.types.values import digest, encode

_PAGE = 10_000
_EMPTY = digest(b"")
"""The seal of a register with no entries."""


@dataclass
class RegisterCheck:
    """What the register says, as of one moment."""

    seal: str = _EMPTY
    has_given_seal: bool = False
    problems: list[str] = field(default_factory=list)
    run_ids: list[str] = field(default_factory=list)
    witnessed: dict[str, str] = field(default_factory=dict)
    """For each run, its latest seal that the given seal covers."""
    archived_since: dict[str, str] = field(default_factory=dict)
    """The runs that left the database after the given seal was made, each with its file."""


async def check_register(store: Store, given_seal: str | None) -> RegisterCheck:
    """Compares the register with the runs in the database, and with a seal that an earlier check gave."""
    end = await queries.register.end(store)
    return await read_consistently(store, lambda reader: _check(reader, end, given_seal))


async def _check(reader: Reader, end: int, given_seal: str | None) -> RegisterCheck:
    check = RegisterCheck(run_ids=await queries.register.run_ids(reader))
    covered = 0 if given_seal == _EMPTY else None
    current: dict[str, list[RegisterEntry]] = defaultdict(list)  # of each run, since it was last archived
    archived: dict[str, RegisterEntry] = {}
    after = 0
    while page := await queries.register.entries(reader, after, _PAGE):
        after = page[-1].n
        for row in page:
            if row.n <= end:
                check.seal = digest(encode([check.seal, row.entry, row.run_id, row.root_id, row.seal]))
                covered = row.n if check.seal == given_seal else covered
            if row.entry == "archived":
                current.pop(row.run_id, None)
                archived[row.run_id] = row
                if not row.holds:
                    check.problems.append(f"Run {row.run_id} is listed as archived, and no erasure says where to.")
            else:
                current[row.run_id].append(row)

    check.problems += _missing(current, set(check.run_ids))
    check.problems += await _unlisted(reader, current, check.run_ids)
    check.has_given_seal = covered is not None
    if covered is not None:
        rows = (row for rows in current.values() for row in rows if row.n <= covered)
        check.witnessed = {row.run_id: row.seal for row in rows if row.seal}
        for run_id in (run_id for run_id, row in archived.items() if row.n > covered):
            paths = [erasure.path for erasure in await erasures_of(reader, run_id) if erasure.path]
            check.archived_since[run_id] = paths[0] if paths else ""
    elif given_seal:
        check.problems.append(
            "The register of runs never had that seal: entries were removed or rewritten, or it is another database's."
        )
    return check


def _missing(current: dict[str, list[RegisterEntry]], run_ids: set[str]) -> list[str]:
    problems = []
    for run_id, rows in current.items():
        if run_id not in run_ids:
            problems.append(f"Run {run_id} is gone, and was not archived.")
        elif wrong := next((row for row in rows if not row.holds), None):
            fault = "is gone" if wrong.entry == "added" else f"no longer has its seal, {wrong.seal}"
            problems.append(f"An execution of run {run_id} {fault}.")
    return problems


async def _unlisted(reader: Reader, current: dict[str, list[RegisterEntry]], run_ids: list[str]) -> list[str]:
    listed = {(row.root_id, row.entry) for rows in current.values() for row in rows}
    unlisted = [run_id for run_id in run_ids if run_id not in current]
    for execution in await queries.register.executions(reader):
        needed = ("added", "sealed") if execution.has_ended else ("added",)
        if any((execution.root_id, entry) not in listed for entry in needed):
            unlisted.append(execution.run_id)
    return [f"Run {run_id} is not in the register, or not all of it." for run_id in dict.fromkeys(unlisted)]
