"""`once` tools whose own log, the mark `books`, says what has really happened."""

import asyncio
import json
import os
import signal
from pathlib import Path

from activities.marks import is_set, note

from retinue import ToolError, tool


def _take_fault(book, *among):
    """A test writes one fault for a book. The first call that can have that fault takes it."""
    for fault in among:
        if is_set(f"{book}-{fault}"):
            Path("marks", f"{book}-{fault}").unlink()
            note("faults", book)
            return fault
    return None


async def _post(book, no, total, memo):
    fault = _take_fault(book, "decline", "crash-before", "crash-after", "raise", "hold")
    if fault == "decline" or is_set(f"{book}-closed"):
        raise ToolError("the books are closed")
    if fault != "crash-before":
        receipt = f"{no}#{note('receipts')}"
        note("books", json.dumps({"book": book, "no": no, "total": total, "memo": memo, "receipt": receipt}))
    if fault in ("crash-before", "crash-after"):
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "raise":
        raise ConnectionError("the line dropped")
    if fault == "hold":
        note(f"{book}-held")
        while not is_set(f"{book}-go"):
            await asyncio.sleep(0.02)
    return receipt


@tool
async def post(no: str, total: int = 1, book: str = "main", memo: str = "") -> str:
    return await _post(book, no, total, memo)


@tool(key=lambda no: no)
async def post_by_number(no: str, total: int = 1, book: str = "main", memo: str = "") -> str:
    return await _post(book, no, total, memo)


@tool(key=lambda invoice: invoice["no"], scope="project")
async def post_for_good(no: str, total: int = 1, book: str = "main", memo: str = "") -> str:
    return await _post(book, no, total, memo)


@tool
async def issue_voucher(euros: int) -> str:
    return f"code {note('vouchers', euros)}"


@tool(effect="read")
async def open_books(book: str, invoices: list) -> str:
    if _take_fault(book, "early"):
        raise ToolError("not today")
    return book
