"""Shows on a terminal what a run's agents are writing and calling, below its tree of tasks."""

from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from retinue.cli.output import err, one_line, safe
from retinue.client import Client
from retinue.inspection.views import EventView, StreamItem
from retinue.types.status import OPEN

_MOST_TASKS = 3


@dataclass
class _Activity:
    """The latest of one task."""

    call: tuple[int, str | None] = (0, None)
    text: str = ""
    reasoning: str = ""
    note: str = ""


class Writing:
    """Follows a run's stream, and keeps the latest text and event of each open task."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Activity] = {}

    @property
    def has_news(self) -> bool:
        """Whether there may be something to show."""
        return bool(self._tasks)

    async def read(self, client: Client, run_id: str) -> None:
        """Reads until the run ends."""
        async for item in client.stream(run_id, after="now"):
            self._take(item)

    def _take(self, item: StreamItem) -> None:
        key, call = item.task_key, (item.attempt, item.call)
        if item.event is None:
            if item.type == "discard" or key not in self._tasks or self._tasks[key].call != call:
                self._tasks[key] = _Activity(call)
            self._tasks[key].text += item.text if item.type == "text" else ""
            self._tasks[key].reasoning += item.text if item.type == "reasoning" else ""
        elif item.event.status not in OPEN or item.event.event_type == "task_suspended":
            self._tasks.pop(key, None)
        elif note := _note(item.event):
            self._tasks.setdefault(key, _Activity()).note = note

    def view(self, height: int) -> RenderableType:
        """The end of the text of the tasks that have been at work longest, in at most that many lines."""
        shown = [(key, task) for key, task in self._tasks.items() if task.text or task.reasoning or task.note]
        shown = shown[: min(_MOST_TASKS, height // 3)]
        parts: list[RenderableType] = []
        for key, task in shown:
            room, width = height // len(shown) - 2, max(err.width - 2, 10)
            end = safe((task.text or task.reasoning).rstrip()[-8 * room * width :])
            lines = Text(end, "" if task.text else "dim italic").wrap(err, width)[-room:] if end else []
            title = Text.assemble((one_line(key, 60), "bold"), "  ", (task.note, "dim"))
            title.truncate(width, overflow="ellipsis")
            parts += [Text(), title, Padding(Group(*lines), (0, 0, 0, 2), expand=False)]
        return Group(*parts)


def _note(event: EventView) -> str | None:
    if event.event_type == "tool_call_started":
        return one_line(f"calls {event.payload['tool']} {event.payload['arguments'].get('summary', '')}")
    if event.event_type == "hint_delivered":
        return one_line(f"takes a hint: {event.payload['hint']['summary']}")
    return None
