import asyncio

from activities.marks import is_set, note, wait_for

from retinue import ToolError, idempotency_key, tool


@tool(effect="read")
def lookup(key: str) -> str:
    """Looks a key up."""
    note("lookup", key)
    if key == "missing":
        raise FileNotFoundError("not found: missing")
    return f"value of {key}" + " (new)" * is_set("changed")


@tool(effect="read")
def echo(value: object) -> object:
    note("echo")
    return value


@tool(effect="read")
def repeat(text: str, times: int) -> str:
    return text * times


@tool(effect="read")
async def nap(name: str, seconds: float) -> str:
    await asyncio.sleep(seconds)
    note("nap", name)
    return f"{name} woke"


@tool(effect="read")
def block(until: str) -> str:
    wait_for(until)
    return "unblocked"


@tool(effect="idempotent")
def upsert(row: str) -> str:
    note("upsert", idempotency_key())
    if not is_set("upsert-works"):
        raise ConnectionError("lost the connection")
    return "saved"


@tool
def send_mail(to: str, before: str = "", after: str = "", then: str = "") -> str:
    """Sends a mail. It can be held `before` or `after` it acts, and can `then` fail."""
    if then == "decline":
        raise ToolError("no such address")
    if before:
        wait_for(before)
    sent = note("mail", to)
    if after:
        wait_for(after)
    if then == "raise" and sent == 1:
        raise ConnectionError("the line dropped")
    return f"sent to {to}"


@tool(approval=True)
async def pay(amount: int) -> str:
    note("pay", amount)
    return f"paid {amount}"
