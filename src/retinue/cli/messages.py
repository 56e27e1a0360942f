"""The commands `send` and `answer`."""

from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsJson, By, RunName, open_client, parse_value, read_text, read_value
from retinue.types.wording import first_few

if TYPE_CHECKING:
    from retinue.client import Client

_YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


async def send(
    run: RunName,
    name: Annotated[str, Parameter(help="The name that a `wait` or a `receive` gives.")],
    value: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="JSON, text or @FILE. By default null.")
    ] = None,
    /,
    *,
    id: Annotated[str | None, Parameter(help="Of the messages with one name and id, only the first counts.")] = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Send a run a message. It is kept until a task waits for it."""
    from retinue.cli.output import print_json, print_stderr

    given = None if value is None else read_value(value, "The message")
    async with open_client() as client:
        run_id = (await client.summary(run)).run_id
        sent = await client.send(run_id, name, given, id=id, by=by)
        if json:
            print_json(sent)
        elif sent.delivery == "kept":
            print_stderr(f"Kept until a task waits for {name!r}.{await _awaited(client, run_id)}")
        else:
            print_stderr("Delivered." if sent.delivery == "delivered" else "That id was sent before. It counts once.")


async def _awaited(client: "Client", run_id: str) -> str:
    """Names what the run does wait for, which shows a misspelt name."""
    tasks = await client.tasks(run_id, status="open", limit=200)
    names = [repr(wait.message) for task in tasks for wait in task.waits if wait.message]
    return f" The run now waits for {first_few(names, 5)}." if names else ""


async def answer(
    review: Annotated[str, Parameter(help="The question's id, from `retinue reviews`.")],
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="Text or @FILE, or JSON if it has a schema.")],
    /,
    *,
    by: By = None,
) -> None:
    """Answer a question that an agent has asked."""
    from retinue.cli.output import print_stderr

    async with open_client() as client:
        value = read_answer(text, (await client.review(review)).edit_schema)
        await client.decide(review, "answer", output=value, by=by, from_masked=True)
    print_stderr(f"{review}: answered")


def read_answer(text: str, schema: Any) -> Any:
    """An answer as it was typed, in the type that its schema asks for: `42` is text where text is wanted."""
    from retinue.definitions.schemas import schema_errors

    schema, typed = schema or {}, read_text(text)
    if schema.get("type") == "boolean":
        return _YES_OR_NO.get(typed.strip().lower(), typed)
    for choice in schema.get("enum", ()):
        if isinstance(choice, str) and choice.casefold() == typed.strip().casefold():
            return choice
    wants_text = schema.get("type") == "string" or (
        schema.keys() & {"type", "anyOf"} and not schema_errors(schema, typed)
    )
    return typed if wants_text else parse_value(typed, "The answer")
