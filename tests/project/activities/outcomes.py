"""Tools that return odd values, and Agents that answer through an output tool."""

from collections import UserDict
from decimal import Decimal

from activities.marks import note
from activities.tools import lookup, pay, send_mail
from pydantic_ai import Agent, ToolOutput, ToolReturn
from pydantic_ai.capabilities import ProcessEventStream

from retinue import RetinueError, Task, ToolError, subagent, tool


class Response:
    def __repr__(self):
        return "<Response [200]>"


def _odd(kind):
    import numpy

    loop = []
    loop.append(loop)
    if kind == "error":
        raise ToolError("bad \udcff name")
    return {
        "int64": lambda: numpy.int64(7),
        "arrays": lambda: {numpy.int64(1): numpy.array([[1, 2]]), "ok": numpy.bool_(True), "f": numpy.float32(0.5)},
        "dates": lambda: numpy.array(["2030-01-02T03:04:05"], dtype="datetime64[ns]"),
        "containers": lambda: [{3}, range(2), UserDict(a=Decimal("0.10")), {"k": 1}.keys(), iter([numpy.int8(1)])],
        "nan": lambda: [float("nan"), numpy.float32("inf")],
        "bytes": lambda: b"\xff\x00",
        "text": lambda: "a\udcffb",
        "keys": lambda: {"a\udcffb": ["\ud800"]},
        "wrapped": lambda: ToolReturn({"a": numpy.int64(7)}, content="b\udcff"),
        "object": lambda: [object(), Response()],
        "nul": lambda: {"a\0": "\0"},
        "circle": lambda: loop,
        "digits": lambda: 10**5000,
        "large": lambda: "x" * 2**25,
    }[kind]()


@tool
def odd(kind: str):
    note("odd", kind)
    return _odd(kind)


@tool(effect="read")
def odd_read(kind: str):
    return _odd(kind)


@tool(key=lambda number: number)
def post_invoice(number: str, total: int) -> str:
    note("invoice", total)
    return "posted"


class Receipt:
    """pydantic does not know this class."""

    def tolist(self):
        return [1]


@tool
def annotated() -> Receipt:
    return Receipt()


@tool
def mistyped() -> int:
    note("odd", "mistyped")
    return "seven"


@subagent(max_retries=0)
async def insists(task: Task, kind: str) -> list[str]:
    errors = []
    for _ in range(2):
        try:
            await task.call(odd, kind)
        except RetinueError as error:
            errors.append(str(error))
    return errors


async def _ignore(ctx, events):
    async for _ in events:
        pass


def _agent(name, **options):
    return Agent(
        name=name, output_type=ToolOutput(str), tools=[lookup, odd, odd_read, pay, post_invoice, send_mail], **options
    )


graceful = subagent(_agent("graceful"), delegates=["work"])
exhaustive = subagent(_agent("exhaustive", end_strategy="exhaustive"), delegates=["work"])
early = subagent(_agent("early", end_strategy="early"), delegates=["work"])
streamed = subagent(_agent("streamed", capabilities=[ProcessEventStream(_ignore)]))
_consulted = _agent("consulted")


@subagent(delegates=["work"])
async def consults(task: Task, prompt: str) -> str:
    return await task.ask(_consulted, prompt)


@subagent
async def odd_child(task: Task, kind: str):
    return await task.call(odd, kind)
