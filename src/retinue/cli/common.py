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
Reveal = Annotated[bool, Parameter(help="Show personal data and secrets unmasked. This is recorded.")]
Reason = Annotated[str | None, Parameter(help="Why, for the record.", allow_leading_hyphen=True)]
By = Annotated[str | None, Parameter(help="Who, for the record. By default your user name.")]
Limit = Annotated[int, Parameter(help="The most to list.", validator=Number(gte=1, lte=10**9), show_default=True)]
Offset = Annotated[int, Parameter(help="How many to skip.", validator=Number(gte=0, lte=10**12))]
Pairs = Annotated[
    list[str] | None,
    Parameter(name="-i", json_list=False, help="One field of the input, as K=V. K=@FILE passes a file."),
]
InputFile = Annotated[Path | None, Parameter(name="--input", help="The input, as a JSON or YAML file.")]
Models = Annotated[
    list[str] | None,
    Parameter(name="--model", json_list=False, help="The model for all subagents, or AGENT=MODEL for one."),
]
BudgetText = Annotated[str | None, Parameter(name="--budget", help="Like 50000, 200k, 2usd or tokens=50000,usd=2.")]


def open_client() -> "Client":
    from retinue.client import Client

    client = Client()
    client._channel = "cli"
    return client


def refusal(message: str) -> Exception:
    from retinue.types.errors import RetinueError

    return RetinueError(message)


def read_text(text: str) -> str:
    """The text itself, or with `@FILE` that file's."""
    if not text.startswith("@"):
        return text
    from retinue.definitions.text_files import read_text as read_file
    from retinue.types.values import MAX_VALUE_BYTES

    return read_file(Path(text[1:]), text[1:], MAX_VALUE_BYTES)


def read_value(text: str, what: str) -> Any:
    """JSON, or else plain text. What looks like broken JSON is refused, not taken as text."""
    text = read_text(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            raise refusal(f"{what} is not valid JSON: {error}. To give it as text, put it in double quotes.") from None
        return text


def split_pairs(pairs: list[str] | None, what: str) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise refusal(f"{pair[:60]!r} has no `=`. Write it as {what}.")
    return dict(pair.split("=", 1) for pair in pairs or ())


def model_options(given: list[str] | None) -> dict[str, Any]:
    by_agent = [text for text in given or () if "=" in text.partition(":")[0]]
    for_all = [text for text in given or () if text not in by_agent]
    if len(for_all) > 1:
        raise refusal("--model was given twice for all subagents. For fallbacks, list them in the team's `model`.")
    return {"model": next(iter(for_all), None), "models": split_pairs(by_agent, "AGENT=MODEL")}
