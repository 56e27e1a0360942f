"""Shows a tool's result under the gateway as a value. The program sent it to its model as text."""

from pydantic_core import from_json

from retinue.inspection.snapshots import SnapshotReader
from retinue.types.values import Json


def result_value(snapshots: SnapshotReader, shown: Json) -> Json:
    """The object or list that a masked result spells in JSON, or else its text. A lone text block counts as text."""
    match shown:
        case [{"type": "text" | "input_text", "text": str(text)}] | str(text):
            pass
        case _:
            return shown
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = from_json(text.encode(), allow_inf_nan=False)
    except ValueError:
        return text
    return snapshots.mask(value)  # JSON's escapes may have hidden something from the first masking
