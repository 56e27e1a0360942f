"""The steps `wait` and `sleep` of a team file. Their keys become their task's input, so they are templates like it."""

from pydantic import ValidationError

from retinue.definitions.documents import Document, KeyPath
from retinue.definitions.team_format import StepEntry
from retinue.types.errors import field_errors
from retinue.types.specs import StepSpec
from retinue.types.values import Json
from retinue.types.waits import MessageWait, Sleep


def check_wait_keys(document: Document, at: KeyPath, entry: StepEntry) -> None:
    """Refuses keys that do not go together, and a name or a duration that is wrong as it stands."""
    given = {"schema" if key == "message_schema" else key for key in entry.model_fields_set}
    for key in ("deadline", "otherwise", "schema"):
        if key in given and entry.wait is None:
            hint = "For a review's, write `review: {deadline: 4h}`" if key == "deadline" else "Remove it"
            raise document.error((*at, key), f"`{key}` is for a step with `wait`. {hint}")
    if "otherwise" in given and entry.deadline is None:
        raise document.error((*at, "otherwise"), "`otherwise` is what the step gives at its `deadline`. Add one")
    for key in ("prompt", "attach"):
        if key in given and (entry.wait is not None or entry.sleep is not None):
            raise document.error((*at, key), f"a step that waits sends nothing, so it takes no `{key}`. Remove it")

    checks: dict[str, tuple[type[MessageWait | Sleep], dict[str, Json]]] = {
        "wait": (MessageWait, {"name": entry.wait}),
        "deadline": (MessageWait, {"name": "any", "deadline": entry.deadline}),
        "sleep": (Sleep, {"duration": entry.sleep}),
    }
    for key, (shape, fields) in checks.items():
        if (value := getattr(entry, key)) is not None and "${{" not in str(value):
            try:
                shape.model_validate(fields)
            except ValidationError as error:
                raise document.error((*at, key), f"`{key}`: {field_errors(error).partition(': ')[2]}") from None


def as_waiting_step(step: StepSpec, entry: StepEntry) -> StepSpec:
    """Makes `step` wait, if its entry says so. What would have been its input is then what it waits about."""
    fields: dict[str, Json]
    if entry.sleep is not None:
        kind, fields = "sleep", {"duration": entry.sleep}
    elif entry.wait is not None:
        kind = "wait"
        fields = {"name": entry.wait, "deadline": entry.deadline, "schema": entry.message_schema}
        fields = {key: value for key, value in fields.items() if value is not None}
        fields |= {"otherwise": entry.otherwise} if "otherwise" in entry.model_fields_set else {}
    else:
        return step
    return step.model_copy(update={"agent": kind, "waits": kind, "input": fields | {"about": step.input}})
