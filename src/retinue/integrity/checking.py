"""Checks a run's rows as they stream by, from the database or from a file. It keeps one task's rows at a time."""

from dataclasses import dataclass, field

from retinue.integrity import rows as r
from retinue.integrity import state
from retinue.integrity.chains import about_event, about_task, first_break
from retinue.integrity.views import Problem, ProblemKind
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json, decode, digest

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError, OverflowError, RetinueError)
"""What reading a forged body can raise."""


@dataclass(slots=True)
class Checked:
    """What is remembered of a task, to hold against the seal and the witnesses."""

    task_id: str
    key: str
    root_id: str
    depth: int
    revision: int
    hashes: list[str]
    states: set[str]
    input_tokens: int
    output_tokens: int
    usd: float
    sound: bool = True
    """False once something was found wrong with it. What follows from that is not reported."""


@dataclass
class Root:
    task: r.Task
    finished: r.Event | None
    """Its hash is the execution's seal."""
    heads_snapshot: str | None = None
    heads: list[list[Json]] | None = None
    members: list[Checked] = field(default_factory=list)


class Checker:
    def __init__(self, reader: Reader) -> None:
        """`reader` only decrypts, so it need not be connected."""
        self.run: r.Run | None = None
        self.tasks: dict[str, Checked] = {}
        self.roots: dict[str, Root] = {}
        self.events = 0
        self.snapshots: set[str] = set()
        self.missing_keys: set[str] = set()
        self._reader = reader
        self._record: state.TaskRecord | None = None
        self._executions: dict[str, str] = {}
        self._cited: dict[str, tuple[Checked, str]] = {}
        self._heads: dict[str, list[Root]] = {}
        self._closed_bodies = False
        self._forgetting = False
        self._found: list[tuple[float, Problem]] = []

    @property
    def forgotten(self) -> bool:
        return bool(self.run and self.run.forgotten_at)

    @property
    def seal(self) -> str | None:
        root = self.run and self.roots.get(self.run.root_id)
        return root.finished.hash if root and root.finished else None

    def problems(self) -> list[Problem]:
        """Bad events in the order of the timeline, then the rest as it was found."""
        return [problem for _, problem in sorted(self._found, key=lambda found: found[0])]

    def report(self, kind: ProblemKind, message: str, task: Checked | None = None) -> None:
        if task is None:
            self._found.append((float("inf"), Problem(kind=kind, message=message)))
        elif task.sound:
            task.sound = False
            self._found.append((float("inf"), about_task(kind, task.task_id, task.key, message)))

    def feed(self, row: r.Row) -> None:
        if isinstance(row, r.Run):
            self.run = row
            return
        assert self.run
        if getattr(row, "run_id", self.run.run_id) != self.run.run_id and not isinstance(row, r.Event):
            self.report("state", f"A row of type {row.type} belongs to another run.")
        if isinstance(row, r.Part):
            self._part(row)
            return
        self._end_task()
        if isinstance(row, r.Task):
            if self.snapshots:
                self.report("file", f"Task {row.key} comes after the snapshots.")
            self._record = state.TaskRecord(row)
        elif isinstance(row, r.Execution):
            self._executions[row.temporal_run_id] = row.root_id
        elif isinstance(row, r.Snapshot):
            self._snapshot(row)
        elif row.result and (root := self.tasks.get(self.run.root_id)):
            self._cited.setdefault(row.result, (root, "the result of a tool with an effect"))

    def _part(self, row: r.Part) -> None:
        self.events += isinstance(row, r.Event)
        if self._record and row.task_id == self._record.task.task_id:
            getattr(self._record, f"{row.type}s").append(row)
        elif isinstance(row, r.Event):
            self._found.append((row.n, about_event(row, "belongs to a task that was removed")))
        else:
            self.report("state", f"A row of type {row.type} belongs to a task that was removed.")

    def _end_task(self) -> None:
        if (record := self._record) is None:
            return
        assert self.run
        self._record, task = None, record.task
        hashes, spend = [event.hash for event in record.events], (task.input_tokens, task.output_tokens, task.usd)
        seen = Checked(task.task_id, task.key, task.root_id, task.depth, task.revision, hashes, set(), *spend)
        if broken := first_break(task, record.events, self.forgotten):
            seen.sound = False
            self._found.append(broken)
        self._place(record, seen)
        if seen.sound:
            try:
                differing = [*state.against_metadata(record, self.run), *self._against_bodies(record, seen)]
                seen.states = record.state_digests()
            except _MALFORMED:
                self.report("event", "an event's payload is not one that Retinue writes", seen)
            else:
                if differing:
                    self.report("state", f"the stored {' and '.join(differing)} and the events disagree", seen)
        for name, what in record.cited():
            if self.forgotten:
                self.report("state", f"{what} is on record although the run was forgotten", seen)
            self._cited.setdefault(name, (seen, what))

    def _place(self, record: state.TaskRecord, seen: Checked) -> None:
        """Parents come first, so no task can be its own ancestor."""
        task, parent = record.task, self.tasks.get(record.task.parent_id or "")
        if task.parent_id is None:
            expected = (task.task_id, 0, len(self.roots) + 1)
            finished = next((event for event in record.events if event.event_type == "run_finished"), None)
            self.roots[task.task_id] = Root(task, finished)
            self._forgetting |= any(event.event_type == "run_forgotten" for event in record.events)
        else:
            expected = (parent.root_id, parent.depth + 1, parent.revision) if parent else ("", -1, -1)
            if task.root_id in self.roots:
                self.roots[task.root_id].members.append(seen)
        if (task.root_id, task.depth, task.revision) != expected or task.task_id in self.tasks:
            self.report("state", "its place is wrong: its parent or an earlier execution was removed or moved", seen)
        self.tasks[task.task_id] = seen

    def _against_bodies(self, record: state.TaskRecord, seen: Checked) -> list[str]:
        told = [(event, payload) for event in record.events if (payload := self._payload(event)) is not None]
        for event, payload in told:
            for name, value in payload.items():
                if isinstance(value, dict) and "snapshot" in value:
                    self._cited.setdefault(value["snapshot"][:64], (seen, f"the {name} of event {event.seq}"))
        differing = self._of_root(self.roots[seen.task_id], told) if seen.task_id in self.roots else []
        return differing + (list(state.against_bodies(record, told)) if len(told) == len(record.events) else [])

    def _payload(self, event: r.Event) -> dict[str, Json] | None:
        """None if it was erased, or if its key is not at hand."""
        if event.payload is None:
            return None
        if '"sealed"' in event.payload and not self._reader.keyring.can_decrypt(
            key := decode(event.payload).get("key_id")
        ):
            self.missing_keys.add(str(key)[:8])
            self._closed_bodies = True
            return None
        return self._reader.event_body(vars(event))[1]

    def _of_root(self, root: Root, told: state.Told) -> list[str]:
        assert self.run
        differing = []
        for event, payload in told:
            if name := state.snapshot_in(payload, "heads"):
                root.heads_snapshot = name
                self._heads.setdefault(name, []).append(root)
            if event.event_type == "run_started" and self._executions.get(payload["temporal_run_id"]) != event.task_id:
                differing.append("Temporal execution")
            first = event.event_type == "run_created" and root.task.revision == 1
            if first and (payload.get("forked_from"), payload.get("schedule")) != (
                self.run.forked_from,
                self.run.schedule,
            ):
                differing.append("origin")
        return differing

    def _snapshot(self, row: r.Snapshot) -> None:
        self.snapshots.add(row.digest)
        if not self._reader.keyring.can_decrypt(row.key_id):
            self.missing_keys.add(str(row.key_id)[:8])
            # Among events that all can be read, this is how an edit would be disguised.
            if not self._closed_bodies:
                self._bad_snapshot(row.digest, f"is encrypted with key {row.key_id}, which RETINUE_KEY does not hold")
            return
        try:
            body = self._reader.keyring.decrypt(row.key_id, row.body)
        except RetinueError:
            body = None
        if body is None or (digest(body), len(body)) != (row.digest, row.size):
            self._bad_snapshot(row.digest, "was edited")
            return
        for root in self._heads.get(row.digest, ()):
            try:
                root.heads = [[str(task_id), int(seq), *rest] for task_id, seq, *rest in decode(body)]
            except _MALFORMED:
                self._bad_snapshot(row.digest, "is not a list of heads")

    def _bad_snapshot(self, name: str, fault: str) -> None:
        if name not in self._cited:
            self.report("snapshot", f"Snapshot {name[:12]} {fault}.")
            return
        task, what = self._cited[name]
        problem = about_task("snapshot", task.task_id, task.key, f"the snapshot of {what} ({name[:12]}) {fault}")
        self._found.append((float("inf"), problem))

    def finish(self) -> None:
        """After the last row: what concerns the run as a whole."""
        self._end_task()
        assert self.run
        run, current = self.run, next(reversed(self.roots.values()), None)
        for name, (task, _) in self._cited.items():
            if name not in self.snapshots and task.sound:
                self._bad_snapshot(name, "is missing")
        if current is None or (current.task.task_id, current.task.agent) != (run.root_id, run.team):
            self.report("state", "The run does not name its latest execution, or that execution's team.")
        if not self.roots.keys() >= set(self._executions.values()):
            self.report("state", "A Temporal execution is listed whose tasks were removed.")
        if self.forgotten != self._forgetting:
            self.report("state", "The run and its events disagree on whether it was forgotten.")
        if not self._found and not state.same_spend(run, list(self.tasks.values())):
            self.report("state", "The run's usage is not the sum of its tasks'.")
        for root in self.roots.values():
            if root.heads is not None:
                self._against_heads(root, root.heads)

    def _against_heads(self, root: Root, heads: list[list[Json]]) -> None:
        unsealed = {task.task_id: task for task in root.members}
        for task_id, seq, *sealed in heads:
            if (task := unsealed.pop(task_id, None)) is None:
                self.report("state", f"Task {task_id}, which the run's seal lists, was removed.")
            elif seq < 1 or task.hashes[seq - 1 : seq] != sealed[:1]:
                self.report("event", f"the first {seq} events are not those that the run's seal lists", task)
            elif not self.forgotten and not task.states.issuperset(map(str, sealed[1:])):
                self.report("state", "its calls, attempts or other state changed after the run was sealed", task)
        for task in unsealed.values():
            self.report("state", "the task was added after the run was sealed", task)
