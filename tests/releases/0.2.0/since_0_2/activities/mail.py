"""A `once` tool that logs its calls."""

from pathlib import Path

from retinue import idempotency_key, tool


@tool
def send(to: str) -> str:
    with Path("calls.log").open("a") as file:
        file.write(f"{to}: send {idempotency_key()}\n")
    return f"sent to {to}"
