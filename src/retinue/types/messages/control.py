"""The messages of signals, updates and queries."""

from typing import Literal

from retinue.types.messages.base import VerbatimMessage
from retinue.types.status import Status
from retinue.types.values import Json

NOTICE_SIGNAL = "retinue.notice"
"""The signal that carries a `Notice`."""


class ControlRequest(VerbatimMessage):
    """From a workflow to the local activity `retinue.command`: a signal, an update or a review's missed deadline.

    The name and the payload are as they arrived. The activity checks them.
    """

    root_id: str
    name: str
    payload: Json = None
    channel: Literal["signal", "update", "deadline"] = "signal"
    request_id: str


class Notice(VerbatimMessage):
    """To a workflow, of a change that Postgres already holds. It is harmless when it arrives twice.

    A client or a worker sends it as a signal, `retinue.command` returns it, and a parent forwards it to its shards.
    """

    number: int = 0
    """Rises from one notice to the next, so that a late one cannot undo a newer pause or resume."""
    paused: bool | None = None
    """Whether the whole run is paused, if that may have changed."""
    resumed: bool = False
    decided: list[str] = []
    """The ids of reviews that have an answer, and of waits that have a message."""
    thread_moved: bool = False
    """Whether an earlier run of its thread has ended."""
    cancelled: list[str] = []
    run_cancelled: bool = False
    refusal: str | None = None


class Progress(VerbatimMessage):
    """From a team's workflow to a client, in answer to the `status` query."""

    status: Status
    tasks: dict[str, int]
    open_reviews: list[str]


class Decided(VerbatimMessage):
    """From a team's workflow to a client, in answer to the `decide` update."""

    review_id: str
    decision: str
