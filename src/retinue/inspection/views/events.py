"""Views of what happens in a run: its events, its stream, and the messages sent to it."""

from datetime import datetime
from typing import Literal

from retinue.inspection.views.base import View
from retinue.storage.mailbox import Delivery
from retinue.types.status import Status
from retinue.types.values import Json


class EventView(View):
    """One entry in a run's timeline."""

    number: int
    """Rises within a run. Give it as `after` to read on."""
    version: int
    event_id: str
    run_id: str
    trace_id: str
    span_id: str
    parent_span_id: str | None
    task_id: str
    task_key: str
    agent: str
    attempt: int
    event_type: str
    timestamp: datetime
    status: Status
    reasoning: str | None
    payload: dict[str, Json]
    hash: str


class StreamItem(View):
    """One thing that a run's stream tells."""

    id: str
    """Give it as `after` to read on from here."""
    type: Literal["event", "text", "reasoning", "discard"]
    """`text` and `reasoning` are the next characters of a model call. `discard` takes back all of that call's."""
    task_key: str
    attempt: int
    call: str | None = None
    """The model call, such as `turn.2`. For an event, the call that it ends, if any."""
    text: str = ""
    """Masked."""
    event: EventView | None = None


class SentMessage(View):
    """What became of a message."""

    id: str
    delivery: Delivery
    """`delivered` to a task that was waiting, `kept` until one does, or `repeated` and so ignored."""
