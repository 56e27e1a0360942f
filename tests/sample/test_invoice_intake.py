"""The sample `invoice_intake`: each invoice goes at its own pace, and is posted once."""

import json
import re

import pytest
from lab import ROOT, Hold, by_key, statuses, until

SCAN = "Lighthouse Bakery\nInvoice LB-731\nRolls 210.00\nCoffee 102.00\nTotal 312.00"


def read_invoice(ask):
    text = SCAN if ask.images else ask.prompt
    supplier, number = re.search(r"(.+)\nInvoice (\S+)", text).groups()
    *amounts, total = (float(amount.replace(",", "")) for amount in re.findall(r"[\d,]+\.\d\d", text))
    return {"supplier": supplier, "number": number, "amounts": amounts, "total": total}


def posted(lab):
    books = lab.project / "books.jsonl"
    return [json.loads(line)["number"] for line in books.read_text().splitlines()] if books.exists() else []


@pytest.mark.slow
def test_no_invoice_waits_for_another_and_a_kill_posts_none_twice(new_lab):
    lab, scan = new_lab(source=ROOT), Hold()
    (lab.project / "samples/invoices/torn.pdf").write_bytes(b"%PDF-1.7\n\xff\xfe")
    lab.model.script = lambda ask: (ask.images and scan()) or read_invoice(ask)
    worker = lab.start_ready_worker()
    lab.cli("run", "invoice_intake", "--id", "monday", "-i", "files=@samples/invoices/", "--detach")

    [review] = lab.reviews("monday")
    assert (review.task_key, review.proposal["total"]) == ("each.shipyard.txt/check", 4817.25)
    ended = {"each.chandlery.txt": "succeeded", "each.laundry.txt": "failed", "each.torn.pdf": "failed"}
    until(lambda: ended.items() <= statuses(lab.do.show("monday")).items())
    scan.wait()
    assert posted(lab) == ["NC-2207"]
    worker.kill()

    scan.release()
    lab.start_worker()
    lab.until_status("monday", "succeeded", "each.bakery.png")
    assert posted(lab) == ["NC-2207", "LB-731"]
    lab.cli("approve", review.review_id)
    run = lab.wait("monday")
    assert run.output == {
        "posted": [
            "Lighthouse Bakery LB-731: 312.00",
            "Northquay Chandlery NC-2207: 154.50",
            "Eastbank Shipyard EB-0419: 4817.25",
        ],
        "set_aside": ["laundry.txt", "torn.pdf"],
    }
    assert "add up to 205.00" in by_key(run)["each.laundry.txt"].error
    assert len(lab.model.asks) == 5  # only the call that the kill cut off was made again
    assert lab.do.verify("monday").ok

    again = lab.json("run", "invoice_intake", "-i", "files=@samples/invoices/chandlery.txt")
    assert again["output"]["posted"] == ["Northquay Chandlery NC-2207: 154.50"]
    assert posted(lab) == ["NC-2207", "LB-731", "EB-0419"]
