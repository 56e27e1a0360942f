"""Restores masked values in an edit of masked text, so that `[email]` does not replace the address it stood for."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from retinue.storage import queries
from retinue.storage.masking import Masker
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json, as_text, fingerprint, storable, to_json

_LABEL = re.compile(r"\[[a-z ]+\]")


def restore_masked(edit: Json, original: Json, masker: Masker) -> Json:
    """The edit, with the original value in each place that it leaves as it was shown.

    Within changed text nothing is put back: the words around a value decide whether it is masked, so an editor
    could change them to see it.
    """
    shown = masker.value(original)
    labels = set(Counter(_LABEL.findall(as_text(shown))) - Counter(_LABEL.findall(as_text(original))))
    return _restore(edit, shown, original, labels, "the text") if shown != original else edit


def restore_choice(answer: Json, schema: dict[str, Json], masker: Masker) -> Json:
    """The one of a question's choices that was shown as `answer`, or else the answer as it is."""
    meant = [choice for choice in schema.get("enum", ()) if choice != answer and masker.value(choice) == answer]
    if len(meant) > 1:
        raise RetinueError(f"Several choices are shown as {as_text(answer)!r}. Reveal them, and answer with one.")
    return meant[0] if meant else answer


async def restore_masked_outputs(reader: Reader, run: RunRow, edits: Mapping[str, Json]) -> dict[str, Json]:
    """Applies `restore_masked` to edits of the outputs of a run's tasks, by task key."""
    outputs = dict(edits)
    for key, edit in edits.items():
        if task := await queries.tasks.by_key(reader, run.root_id, storable(key)):
            outputs[key] = restore_masked(to_json(edit), await reader.snapshot_value(task.output), reader.masker)
    return outputs


async def restore_masked_instructions(reader: Reader, run: RunRow, edits: Mapping[str, str]) -> dict[str, str]:
    """Applies `restore_masked` to edits of the instructions of a run's declared agents, by agent."""
    agents = (await reader.snapshot_value(run.definition) or {}).get("agents", {})
    return {
        name: restore_masked(edit, agents[name].get("instructions"), reader.masker) if name in agents else edit
        for name, edit in edits.items()
    }


def _restore(edit: Json, shown: Json, original: Json, labels: set[str], place: str) -> Json:
    if fingerprint(edit) == fingerprint(shown):
        return original
    if isinstance(edit, dict):
        was = dict(zip(shown, original, strict=True)) if isinstance(shown, dict) else {}
        return dict(
            (was[key], _restore(item, shown[key], original[was[key]], labels, key))
            if key in was
            else (_restore(key, None, None, labels, key), _restore(item, None, None, labels, key))
            for key, item in edit.items()
        )
    if isinstance(edit, list):
        pairs = list(zip(shown, original, strict=True)) if isinstance(shown, list) else []
        return [
            _restore(item, *pair, labels, place) for item, pair in zip(edit, _match_items(edit, pairs), strict=True)
        ]
    if isinstance(edit, str) and (left := labels.intersection(_LABEL.findall(edit))):
        raise RetinueError(
            f"The edit changes {place[:60]}, which holds masked text ({min(left)}) that would be lost. "
            "Write it without that, or have an operator reveal it and make the edit."
        )
    return edit


def _match_items(edit: list[Json], pairs: list[tuple[Json, Json]]) -> list[tuple[Json, Json]]:
    """For each item, the shown and the original item that it came from, if that is certain.

    One changed item among unchanged ones is known by its place. Of several, any might also have been moved.
    """
    after, before = [fingerprint(item) for item in edit], [fingerprint(shown) for shown, _ in pairs]
    if len(after) == len(before) and sum(map(str.__ne__, after, before)) <= 1:
        return pairs
    alike = defaultdict(list)
    for name, pair in zip(before, pairs, strict=True):
        alike[name].append(pair)
    return [alike[name][0] if len(alike[name]) == 1 else (None, None) for name in after]
