"""What events say about the rows that are written with them. `verify` computes the same from the rows, and compares.

Each value is in the event that commits with its row, and not only in the seal. So a row that was edited while its run
was open is caught too.
"""

from collections.abc import Mapping
from datetime import datetime

from retinue.storage import chain
from retinue.types.values import Json, fingerprint

_ACT_COLUMNS = ("lineage", "tool", "basis", "call_key", "outer_key", "key_rule", "same_as", "arguments")


def ceiling(row: Mapping[str, Json]) -> dict[str, Json]:
    """The budget in a run's or a task's row. With none it is empty and not None: only an older Retinue says nothing."""
    return {unit: amount for unit in ("tokens", "usd") if (amount := row[f"budget_{unit}"]) is not None}


def run_facts(row: Mapping[str, Json]) -> dict[str, Json]:
    """The columns of a run that neither the other fields of `run_created` nor its tasks repeat."""
    return {"lineage": row["lineage"], "task_queue": row["task_queue"], "created_at": stamp(row["created_at"])}


def review_terms(row: Mapping[str, Json]) -> dict[str, Json]:
    """What a review can be answered with, and what happens if it is not."""
    return {"decisions": row["decisions"], "otherwise": row["otherwise"], "deadline_at": stamp(row["deadline_at"])}


def ledger_entry(row: Mapping[str, Json]) -> dict[str, Json]:
    """A row of `effects`. `act` stands for what its first write fixes, and `outcome` for what each write replaces."""
    return {
        "key": row["key"],
        "tries": row["tries"],
        "state": row["state"],
        "act": fingerprint(*map(row.get, _ACT_COLUMNS))[:32],
        "outcome": fingerprint(row.get("result"), row.get("format"))[:32],
    }


def stamp(moment: datetime | None) -> str | None:
    """A time that may be missing, as an event holds it."""
    return None if moment is None else chain.stamp(moment)
