"""The sample `support_case`: it asks the customer, asks a colleague, and remembers the case."""

from lab import ROOT, by_key, until

from retinue.testing import Call


def desk(ask):
    heard = str(ask.body["messages"])
    if ask.instructions.startswith("You read"):
        return {"question": None if "1042" in heard else "Which order is it?"}
    if "When?" in ask.news[-1]:
        return "The 89.50 for your lantern comes on Friday." if "lost by the carrier" in heard else "Which refund?"
    if "They replied: It is 1042" in ask.news[-1]:
        return Call("find_order", number=1042)
    if "lost by the carrier" in ask.news[-1]:
        return Call("ask_person", question="May I refund 89.50?", schema={"type": "boolean"})
    return "We refund order 1042." if ask.news == ["true"] else "No refund."


def test_a_case_outlives_its_workers(new_lab):
    lab = new_lab(source=ROOT)
    lab.model.script = desk
    worker = lab.start_ready_worker()
    first = lab.start("support_case", {"customer": "ada", "message": "Where is my parcel?"}, thread="ada")
    until(lambda: any(task.waits for task in lab.do.show(first).tasks))
    worker.kill()

    assert "Delivered" in lab.cli("send", first, "customer_reply", "It is 1042").stderr
    second = lab.start("support_case", {"customer": "ada", "message": "When?"}, thread="ada")
    worker = lab.start_ready_worker()
    [question] = lab.reviews(first)
    assert lab.do.status(second).queued_behind == first
    worker.kill()

    lab.cli("answer", question.review_id, "yes")
    lab.start_worker()
    assert lab.wait(first).output == "We refund order 1042."
    followed = lab.wait(second)
    assert (followed.output, by_key(followed)["reply"].status) == (
        "The 89.50 for your lantern comes on Friday.",
        "skipped",
    )
    mails = (lab.project / "outbox.txt").read_text().split("To: ada\n")[1:]
    assert [mail.strip() for mail in mails] == ["Which order is it?", "We refund order 1042.", followed.output]
    assert len(lab.model.asks) == 6  # no finished call was made again
    assert lab.do.why(second, "89.50").path[-1].description == f"its conversation in run {first}"
    assert f"remembered from run {first}" in lab.cli("show", second, "answer").stdout
    assert not lab.do.verify(first).problems
    assert not lab.do.verify(second).problems
