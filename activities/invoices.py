"""The tools of the team `invoice_intake`. Put your accounting system in their place."""

from pathlib import Path

from pydantic import BaseModel

from retinue import ToolError, tool

BOOKS = Path(__file__).parents[1] / "books.jsonl"


class Invoice(BaseModel):
    """An invoice, with the amount of each of its lines."""

    supplier: str
    number: str
    amounts: list[float]
    total: float


@tool(effect="read")
def check_invoice(invoice: Invoice) -> Invoice:
    """Gives the invoice back if its lines add up to its total."""
    if round((lines := sum(invoice.amounts)) - invoice.total, 2):
        raise ToolError(f"The lines of {invoice.number} add up to {lines:.2f}, and its total is {invoice.total:.2f}.")
    return invoice


# With this key an invoice is posted once, even if it comes again in tomorrow's folder.
@tool(key=lambda invoice: f"{invoice.supplier}/{invoice.number}".casefold(), scope="project")
def post_invoice(invoice: Invoice) -> str:
    """Enters the invoice in the books. Here that is a line in books.jsonl."""
    with BOOKS.open("a", encoding="utf-8") as books:
        books.write(f"{invoice.model_dump_json()}\n")
    return f"{invoice.supplier} {invoice.number}: {invoice.total:.2f}"
