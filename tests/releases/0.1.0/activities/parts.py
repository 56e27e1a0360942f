
import asyncio
from pathlib import Path

from retinue import Task, subagent, tool


@tool(effect="read")
def lookup(key: str) -> str:
    return f"value of {key}"


@tool(approval=True)
def pay(amount: int) -> str:
    return f"paid {amount}"


@subagent
async def double(number: int) -> int:
    while Path("hold").exists():
        await asyncio.sleep(0.1)
    return 2 * number


@subagent
async def note(task: Task, value: object) -> str:
    await task.write("note.txt", str(value))
    return await task.read("note.txt")
