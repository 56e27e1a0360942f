"""The tools of the team `support_case`. Put your shop's database and your mail server in their place."""

import csv
from pathlib import Path

from retinue import ToolError, tool

PROJECT = Path(__file__).parents[1]


@tool(effect="read")
def find_order(number: int) -> dict[str, str]:
    """Looks an order up by its number."""
    with (PROJECT / "samples/orders.csv").open(encoding="utf-8-sig", newline="") as file:
        for order in csv.DictReader(file):
            if order["number"] == str(number):
                return order
    raise ToolError(f"There is no order {number}.")


@tool
def write_to_customer(to: str, text: str) -> str:
    """Sends the customer a mail. Here that is an entry in outbox.txt."""
    with (PROJECT / "outbox.txt").open("a", encoding="utf-8") as outbox:
        outbox.write(f"To: {to}\n{text}\n\n")
    return "sent"
