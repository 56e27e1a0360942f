"""Arguments that several commands take, and the client that they all use."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

if TYPE_CHECKING:
    from retinue.client import Client

RunName = Annotated[str, Parameter(help="A run's id, or `last`.")]
Key = Annotated[str | None, Parameter(help="A task's key, like `classify.3`.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
AsCsv = Annotated[bool, Parameter(name="--csv", help="Print a table for a spreadsheet.")]
DryRun = Annotated[bool, Parameter(help="List the runs that the filters choose, and change nothing.")]
Confirmed = Annotated[bool, Parameter(name="--yes", help="With filters, do not ask.")]
RunOrFilters = Annotated[str | None, Parameter(help="A run's id, or `last`. Without it, filters choose the runs.")]
Reveal = Annotated[bool, Parameter(help="Show personal data and secrets unmasked. This is recorded.")]
Reason = Annotated[str | None, Parameter(help="Why, for the record.", allow_leading_hyphen=True)]
By = Annotated[str | None, Parameter(help="Who, for the record. By default your user name.")]
Limit = Annotated[int, Parameter(help="The most to list.", validator=Number(gte=1, lte=10**9), show_default=True)]
Offset = Annotated[int, Parameter(help="How many to skip.", validator=Number(gte=0, lte=10**12))]
BudgetText = Annotated[str | None, Parameter(name="--budget", help="Like 50000, 200k, 2usd or tokens=50000,usd=2.")]
NewLabels = Annotated[
    list[str] | None, Parameter(name="--label", json_list=False, help="NAME=VALUE, to find and sum up runs by.")
]
WantedLabels = Annotated[
    list[str] | None, Parameter(name="--label", json_list=False, help="Only with this label, given as NAME=VALUE.")
]


def open_client(channel: str = "cli") -> "Client":
    """A client for the project in the current folder. What it does is recorded as coming through `channel`."""
    from retinue.client import Client

    return Client(channel=channel)


def user_error(message: str) -> Exception:
    """A `RetinueError`. Its module imports pydantic, which `--help` should not wait for."""
    from retinue.types.errors import RetinueError

    return RetinueError(message)


def check_one_format(*, json: bool, csv: bool) -> None:
    """Refuses `--json` together with `--csv`."""
    if json and csv:
        raise user_error("Give either --json or --csv.")


def read_text(text: str) -> str:
    """The text itself, or for `@FILE` the text in that file."""
    if not text.startswith("@"):
        return text
    from retinue.definitions.text_files import read_text as read_file
    from retinue.types.values import MAX_VALUE_BYTES

    return read_file(Path(text[1:]), text[1:], MAX_VALUE_BYTES)


def read_value(text: str, what: str) -> Any:
    """Like `parse_value`, for an argument that may be `@FILE`."""
    return parse_value(read_text(text), what)


def parse_value(text: str, what: str) -> Any:
    """Reads text as JSON, or else gives it as it is. What looks like broken JSON is refused."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            raise user_error(
                f"{what} is not valid JSON: {error}. To give it as text, put it in double quotes."
            ) from None
        return text


def read_seconds(timeout: str | None, flag: str = "--timeout") -> float | None:
    """The value of a flag such as `--timeout`, like 90s or 5m."""
    from retinue.types.options import seconds

    try:
        return None if timeout is None else float(str(seconds(timeout)))
    except ValueError as error:
        raise user_error(f"{flag}: {error}.") from None


def split_pairs(pairs: list[str] | None, what: str) -> dict[str, str]:
    """Splits `NAME=VALUE` arguments. `what` is their form, for the error message."""
    for pair in pairs or ():
        if "=" not in pair:
            raise user_error(f"{pair[:60]!r} has no `=`. Write it as {what}.")
    return dict(pair.split("=", 1) for pair in pairs or ())


def read_labels_flag(pairs: list[str] | None) -> dict[str, str]:
    """The labels that `--label` gives to a run."""
    labels = split_pairs(pairs, "NAME=VALUE")
    if len(labels) < len(set(pairs or ())):
        raise user_error("--label gave one name two values, and a run can have only one. Use two names.")
    return labels


def read_label_filter(pairs: list[str] | None) -> dict[str, list[str]]:
    """The labels that `--label` filters by."""
    from retinue.types.labels import label_filter_of

    return label_filter_of(pairs or ())
