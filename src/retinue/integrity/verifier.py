"""Checks that a run's rows agree with each other, as they stream by from the database or from a file."""

import math

from retinue.integrity import state
from retinue.integrity.attestations import attested_differences, sealed_differences, timeline_digest
from retinue.integrity.chains import event_problem, first_chain_problem, task_problem
from retinue.integrity.file_references import FileReferences
from retinue.integrity.ledger import LedgerCheck
from retinue.integrity.rows import (
    ExportedEffect,
    ExportedEvent,
    ExportedExecution,
    ExportedRun,
    ExportedSnapshot,
    ExportedTask,
    Row,
    TaskPart,
)
from retinue.integrity.seals import CheckedExecution, CheckedTask, SealedDigests, seal_problems
from retinue.integrity.views import Problem, ProblemKind
from retinue.storage.digests import key_id_in
from retinue.storage.runs import labels_digest
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.values import Json, decode

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError, OverflowError, RetinueError)
"""The errors that reading a forged payload can raise."""


class RunVerifier:
    """Takes a run's rows in the order of an export, and collects problems. It keeps one task's rows at a time.

    It uses `reader` only to decrypt, so that need not be connected.
    """

    def __init__(self, reader: Reader) -> None:
        self.run: ExportedRun | None = None
        self.tasks: dict[str, CheckedTask] = {}
        self.executions: dict[str, CheckedExecution] = {}
        """By the id of the root task, oldest first."""
        self.event_count = 0
        self.snapshots: set[str] = set()
        self.missing_keys: set[str] = set()
        """The ids of the keys that some content is encrypted with, and that `RETINUE_KEY` does not hold."""
        self.has_older_part = False
        """Whether an older Retinue began or sealed an execution, and so left some rows out of its events."""
        self._reader = reader
        self._ledger = LedgerCheck()
        self._timeline: list[tuple[int, str]] = []
        """The number and the hash of each event."""
        self._record: state.TaskRecord | None = None
        self._roots_by_temporal_run: dict[str, str] = {}
        self._references: dict[str, tuple[CheckedTask, str]] = {}
        """For each snapshot that a row names: the first task to name it, and what it is to that task."""
        self._files = FileReferences()
        self._executions_by_heads: dict[str, list[CheckedExecution]] = {}
        self._has_unreadable_events = False
        self._has_forget_event = False
        self._problems: list[tuple[float, Problem]] = []
        """Each with its event's position in the run's timeline, or infinity if it has none."""

    @property
    def forgotten(self) -> bool:
        """Whether the run's row says that its content was erased."""
        return bool(self.run and self.run.forgotten_at)

    @property
    def seal(self) -> str | None:
        """The seal of the run's current execution, or None if that has not ended."""
        execution = self.run and self.executions.get(self.run.root_id)
        return execution.finished.hash if execution and execution.finished else None

    def problems(self) -> list[Problem]:
        """Returns the bad events in the order of the timeline, then the other problems in the order they were found."""
        return [problem for _, problem in sorted(self._problems, key=lambda entry: entry[0])]

    def add_problem(self, kind: ProblemKind, message: str, task: CheckedTask | None = None) -> None:
        """Notes a problem of the run, or of one task. Only the first problem of a task is kept."""
        if task is None:
            self._problems.append((math.inf, Problem(kind=kind, message=message)))
        elif task.ok:
            task.ok = False
            self._problems.append((math.inf, task_problem(kind, task.task_id, task.key, message)))

    def add(self, row: Row) -> None:
        """Takes the next row. A task is checked once all of its rows have come."""
        if isinstance(row, ExportedRun):
            self.run = row
            return
        assert self.run
        may_be_foreign = isinstance(row, ExportedEvent) or (isinstance(row, ExportedEffect) and row == row.as_mark())
        if getattr(row, "run_id", self.run.run_id) != self.run.run_id and not may_be_foreign:
            self.add_problem("state", f"A row of type {row.type} belongs to another run.")
        if isinstance(row, TaskPart):
            self._add_part(row)
            return
        self._check_task()
        if isinstance(row, ExportedTask):
            if self.snapshots:
                self.add_problem("file", f"Task {row.key} comes after the snapshots.")
            self._record = state.TaskRecord(row)
        elif isinstance(row, ExportedExecution):
            self._roots_by_temporal_run[row.temporal_run_id] = row.root_id
        elif isinstance(row, ExportedSnapshot):
            self._check_snapshot(row)
        elif root := self.tasks.get(self.run.root_id):  # an effect
            if row.run_id == self.run.run_id:
                self._ledger.add_row(row)
            for part, snapshot in (("result", row.result), ("arguments", row.arguments)):
                if snapshot:
                    self._references.setdefault(snapshot, (root, f"the {part} of a tool with an effect"))

    def _add_part(self, row: TaskPart) -> None:
        self.event_count += isinstance(row, ExportedEvent)
        if self._record and row.task_id == self._record.task.task_id:
            getattr(self._record, f"{row.type}s").append(row)
        elif isinstance(row, ExportedEvent):
            self._problems.append((row.n, event_problem(row, "belongs to a task that was removed")))
        else:
            self.add_problem("state", f"A row of type {row.type} belongs to a task that was removed.")

    def _check_task(self) -> None:
        if (record := self._record) is None:
            return
        assert self.run
        self._record, task = None, record.task
        hashes = [event.hash for event in record.events]
        self._timeline += [(event.n, event.hash) for event in record.events]
        usage = (task.input_tokens, task.cached_tokens, task.output_tokens, task.usd)
        checked = CheckedTask(task.task_id, task.key, task.root_id, task.depth, task.revision, hashes, set(), *usage)
        if chain_problem := first_chain_problem(task, record.events, self.forgotten):
            checked.ok = False
            self._problems.append(chain_problem)
        self._check_place(record, checked)
        if checked.ok:
            try:
                differences = [
                    *state.metadata_differences(record, self.run),
                    *self._payload_differences(record, checked),
                ]
                checked.state_digests = record.state_digests()
            except _MALFORMED:
                self.add_problem("event", "an event's payload is not one that Retinue writes", checked)
            else:
                if differences:
                    self.add_problem(
                        "state", f"the stored {' and '.join(differences)} and the events disagree", checked
                    )
        self._files.add_calls(record.calls, checked)
        for snapshot, description in record.snapshot_references():
            if self.forgotten:
                self.add_problem("state", f"{description} is on record although the run was forgotten", checked)
            self._references.setdefault(snapshot, (checked, description))

    def _check_place(self, record: state.TaskRecord, checked: CheckedTask) -> None:
        """Checks the task's place in the tree. A parent must come first, so no task can be its own ancestor."""
        task, parent = record.task, self.tasks.get(record.task.parent_id or "")
        if task.parent_id is None:
            expected = (task.task_id, 0, len(self.executions) + 1)
            finished = next((event for event in record.events if event.event_type == "run_finished"), None)
            self.executions[task.task_id] = CheckedExecution(task, finished, record.events[0].n if record.events else 0)
            self._has_forget_event |= any(event.event_type == "run_forgotten" for event in record.events)
        else:
            expected = (parent.root_id, parent.depth + 1, parent.revision) if parent else ("", -1, -1)
            if task.root_id in self.executions:
                self.executions[task.root_id].tasks.append(checked)
        if (task.root_id, task.depth, task.revision) != expected or task.task_id in self.tasks:
            self.add_problem(
                "state", "its place is wrong: its parent or an earlier execution was removed or moved", checked
            )
        self.tasks[task.task_id] = checked

    def _payload_differences(self, record: state.TaskRecord, checked: CheckedTask) -> list[str]:
        events = [(event, payload) for event in record.events if (payload := self._payload(event)) is not None]
        for event, payload in events:
            for name, value in payload.items():
                if isinstance(value, dict) and "snapshot" in value:
                    self._references.setdefault(value["snapshot"][:64], (checked, f"the {name} of event {event.seq}"))
                    if name == "files":
                        self._files.add(value["snapshot"][:64], checked)
        differences = []
        if execution := self.executions.get(checked.task_id):
            differences += self._root_differences(execution, events)
        if len(events) == len(record.events):  # otherwise some payloads are erased, or cannot be decrypted
            assert self.run
            differences += state.payload_differences(record, events)
            differences += attested_differences(record, events, self.run)
            self._ledger.add_task(record.task, events)
        else:
            self._ledger.is_complete = False
        return differences

    def _payload(self, event: ExportedEvent) -> dict[str, Json] | None:
        """Returns the event's payload, or None if it was erased or its key is missing."""
        if event.payload is None:
            return None
        if '"sealed"' in event.payload and not self._reader.keyring.can_decrypt(
            key := decode(event.payload).get("key_id")
        ):
            self.missing_keys.add(str(key)[:8])
            self._has_unreadable_events = True
            return None
        return self._reader.event_body(event)[1]

    def _root_differences(self, execution: CheckedExecution, events: state.EventsWithPayloads) -> list[str]:
        assert self.run
        differences = list(sealed_differences(execution.root, events, self.run))
        for event, payload in events:
            if event.event_type == "tasks_sealed" and "timeline" in payload:
                execution.digests = SealedDigests(payload["timeline"], payload["effect_times"], event.n)
            elif event.event_type == "tasks_sealed" or (event.event_type == "run_created" and "run" not in payload):
                self.has_older_part, self._ledger.is_complete = True, False
            if snapshot := state.snapshot_in(payload, "heads"):
                self._executions_by_heads.setdefault(snapshot, []).append(execution)
            if (
                event.event_type == "run_started"
                and self._roots_by_temporal_run.get(payload["temporal_run_id"]) != event.task_id
            ):
                differences.append("Temporal execution")
            origin = (payload.get("forked_from"), payload.get("schedule"), payload.get("thread"))
            is_first = event.event_type == "run_created" and execution.root.revision == 1
            if is_first and origin != (self.run.forked_from, self.run.schedule, self.run.thread):
                differences.append("origin")
            is_current = event.event_type == "run_created" and event.task_id == self.run.root_id
            if is_current and payload.get("labels_digest") != labels_digest(self.run.labels):
                differences.append("labels")
        if self.forgotten and self.run.labels:
            differences.append("labels")
        return differences

    def _check_snapshot(self, row: ExportedSnapshot) -> None:
        self.snapshots.add(row.digest)
        keyring = self._reader.keyring
        missing = next((key for key in (row.key_id, key_id_in(row.digest)) if not keyring.can_decrypt(key)), None)
        if missing is not None:
            self.missing_keys.add(missing[:8])
            # If every event could be read, an unknown key is suspect: it is how an edited snapshot would be hidden.
            if not self._has_unreadable_events:
                self._report_snapshot(row.digest, f"is encrypted with key {missing}, which RETINUE_KEY does not hold")
            return
        try:
            body = keyring.decrypt(row.key_id, row.body)
        except RetinueError:
            body = None
        if body is None or (keyring.digester_of(row.digest).digest(body), len(body)) != (row.digest, row.size):
            self._report_snapshot(row.digest, "was edited")
            return
        self._files.read(row.digest, body)
        for execution in self._executions_by_heads.get(row.digest, ()):
            try:
                execution.heads = [[str(task_id), int(seq), *rest] for task_id, seq, *rest in decode(body)]
            except _MALFORMED:
                self._report_snapshot(row.digest, "is not a list of heads")

    def _report_snapshot(self, snapshot: str, fault: str) -> None:
        if snapshot not in self._references:
            self.add_problem("snapshot", f"Snapshot {snapshot[:12]} {fault}.")
            return
        task, description = self._references[snapshot]
        problem = task_problem(
            "snapshot", task.task_id, task.key, f"the snapshot of {description} ({snapshot[:12]}) {fault}"
        )
        self._problems.append((math.inf, problem))

    def finish(self) -> None:
        """Checks what concerns the run as a whole. Call it after the last row."""
        self._check_task()
        assert self.run
        run, current = self.run, next(reversed(self.executions.values()), None)
        for snapshot, task in self._files.all().items():
            self._references.setdefault(snapshot, (task, "one of its files"))
        for snapshot, (task, _) in self._references.items():
            if snapshot not in self.snapshots and task.ok:
                self._report_snapshot(snapshot, "is missing")
        if current is None or (current.root.task_id, current.root.agent) != (run.root_id, run.team):
            self.add_problem("state", "The run does not name its latest execution, or that execution's team.")
        if not self.executions.keys() >= set(self._roots_by_temporal_run.values()):
            self.add_problem("state", "A Temporal execution is listed whose tasks were removed.")
        if self.forgotten != self._has_forget_event:
            self.add_problem("state", "The run and its events disagree on whether it was forgotten.")
        if not self._problems and not state.usage_adds_up(run, list(self.tasks.values())):
            self.add_problem("state", "The run's usage is not the sum of its tasks'.")
        for execution in self.executions.values():
            for problem in seal_problems(execution, self.forgotten):
                self.add_problem(*problem)
        if not self._problems:  # a bad task would show here again
            self._check_ledger_and_timeline(run)

    def _check_ledger_and_timeline(self, run: ExportedRun) -> None:
        for message in self._ledger.problems(run):
            self.add_problem("state", message)
        for root_id, execution in self.executions.items():
            if self._problems or (sealed := execution.digests) is None:
                continue
            if timeline_digest(self._timeline, execution.start, sealed.end) != sealed.timeline:
                self.add_problem("event", "Events of different tasks are in another order than the seal covers.")
            if self._ledger.times_digest(root_id) != sealed.effect_times:
                self.add_problem("state", "The ledger's entries, or their times, are not those that the seal covers.")
