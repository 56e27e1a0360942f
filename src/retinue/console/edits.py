"""An edit made to masked text must not put `[email]` where the address was."""

import re
from collections import Counter, defaultdict

from retinue.storage.masking import Masker
from retinue.types.errors import RetinueError
from retinue.types.values import Json, as_text, fingerprint

_LABEL = re.compile(r"\[[a-z ]+\]")


def unmasked(edit: Json, true: Json, masker: Masker) -> Json:
    """The edit, with the true value in each place that it leaves as it was shown.

    Within changed text nothing is put back: the words around a value decide whether it is masked, so an editor
    could change them to see it.
    """
    shown = masker.value(true)
    labels = set(Counter(_LABEL.findall(as_text(shown))) - Counter(_LABEL.findall(as_text(true))))
    return _restore(edit, shown, true, labels, "the text") if shown != true else edit


def _restore(edit: Json, shown: Json, true: Json, labels: set[str], place: str) -> Json:
    if fingerprint(edit) == fingerprint(shown):
        return true
    if isinstance(edit, dict):
        was = dict(zip(shown, true, strict=True)) if isinstance(shown, dict) else {}
        return dict(
            (was[key], _restore(item, shown[key], true[was[key]], labels, key))
            if key in was
            else (_restore(key, None, None, labels, key), _restore(item, None, None, labels, key))
            for key, item in edit.items()
        )
    if isinstance(edit, list):
        pairs = list(zip(shown, true, strict=True)) if isinstance(shown, list) else []
        return [_restore(item, *pair, labels, place) for item, pair in zip(edit, _match(edit, pairs), strict=True)]
    if isinstance(edit, str) and (left := labels.intersection(_LABEL.findall(edit))):
        raise RetinueError(
            f"The edit changes {place[:60]}, which holds masked text ({min(left)}) that would be lost. "
            "Write it without that, or have an operator reveal it and make the edit."
        )
    return edit


def _match(edit: list[Json], pairs: list[tuple[Json, Json]]) -> list[tuple[Json, Json]]:
    """For each item, the shown and the true item that it came from, if that is certain.

    One changed item among unchanged ones is known by its place. Of several, any might also have been moved.
    """
    after, before = [fingerprint(item) for item in edit], [fingerprint(shown) for shown, _ in pairs]
    if len(after) == len(before) and sum(map(str.__ne__, after, before)) <= 1:
        return pairs
    alike = defaultdict(list)
    for name, pair in zip(before, pairs, strict=True):
        alike[name].append(pair)
    return [alike[name][0] if len(alike[name]) == 1 else (None, None) for name in after]
