"""The tool of all these programs. Its log, the mark `paid`, says what has really happened."""

import time
from pathlib import Path


def pay(invoice: str) -> str:
    """Pays an invoice."""
    Path("marks").mkdir(exist_ok=True)
    with Path("marks/paid").open("a") as log:
        log.write(f"{invoice}\n")
    while Path(f"marks/hold-{invoice}").exists():
        time.sleep(0.02)
    return f"receipt-{invoice} for 4817.25"
