"""In an eval nobody is asked about an output. It passes as it is, or in a replay gets the recorded answers."""

from dataclasses import replace

from retinue.agents.runner import Output
from retinue.journal.errors import Rejected
from retinue.journal.playback import Diverged, Playback, text_diff
from retinue.storage.store import Reader
from retinue.types.options import SAMPLE_QUESTION
from retinue.types.values import Json


class ReplayedReviews:
    """The recorded reviews of one task's output."""

    def __init__(self, reviews: list[tuple[Json, Json]]) -> None:
        """Each review is what it showed, and its answer."""
        self.feedback = tuple(answer["reason"] for _, answer in reviews if answer["decision"] == "revise")
        self._last = reviews[-1] if reviews else None

    @classmethod
    async def read(cls, reader: Reader, playback: Playback) -> "ReplayedReviews":
        """Those of the task that `playback` is for."""
        reviews = playback.recording.reviews.get(playback.key, [])
        values = await reader.snapshot_values(name for one in reviews for name in (one.subject, one.answer))
        return cls([(values[one.subject], values[one.answer]) for one in reviews])

    def decide(self, output: Output, question: str | None) -> Output:
        """The output as the reviewer left it. `question` is what today's `review` option would ask."""
        if self._last is None:
            if question:
                raise Diverged(f"Its output now needs a review, and had none on record: {question}")
            return output
        subject, answer = self._last
        if diff := text_diff(subject["proposal"], output.value):
            raise Diverged(f"The output that goes to review differs from the record.\n{diff}")
        if not question and subject["question"] != SAMPLE_QUESTION:
            raise Diverged("Its output had a review on record, and now needs none.")
        if answer["decision"] == "reject":
            raise Rejected.from_answer("Its output", answer)
        return replace(output, value=answer["output"] if answer["edited"] else output.value, review=answer)
