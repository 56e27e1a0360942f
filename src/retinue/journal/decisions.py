"""The decisions that a Python subagent records with `Task.decide`."""

from retinue.journal.journal import CallRecord, Journal


class Decisions:
    """One attempt's decisions. The last reasoning and the last confidence given become the task's."""

    def __init__(self, journal: Journal) -> None:
        self.reasoning: str | None = None
        self.confidence: float | None = None
        self._journal = journal

    async def record(self, action: str, reasoning: str | None, confidence: float | None) -> None:
        """Puts a decision on record, unless an earlier attempt has."""
        self.reasoning = reasoning or self.reasoning
        self.confidence = self.confidence if confidence is None else confidence

        async def write(record: CallRecord) -> None:
            record.row.reusable = False
            record.set_reasoning(reasoning)
            snapshot = record.set_result({"action": action, "confidence": confidence})
            action_ref = {"snapshot": snapshot, "summary": record.change.summary(action)}
            record.change.event("decision", reasoning=reasoning, action=action_ref, confidence=confidence)

        request_hash = self._journal.digester.fingerprint(action, reasoning, confidence)
        key = f"decision:{request_hash[:12]}.{self._journal.next_occurrence('decision', request_hash)}"
        await self._journal.run(key, request_hash, write, kind="decision")
