"""An attempt's calls that wait for the world outside: for a message, for a time, or for a person's answer.

Each suspends until it has its result. It then enters the journal as a call of a tool that has no effect, so the record
shows it, and a rerun replays it, like any other.
"""

import time
from typing import Any

from retinue.definitions.schemas import find_schema_problem
from retinue.definitions.signatures import BadInput
from retinue.journal.errors import Rejected
from retinue.journal.fence import Fence
from retinue.journal.journal import CallRecord, Entry, Journal
from retinue.journal.playback import Playback
from retinue.journal.reviews import Reviews
from retinue.journal.tool_calls import CALL_REASON, ToolResult
from retinue.journal.tracker import CallTracker, inside_call
from retinue.storage import mailbox, queries
from retinue.storage.queries.mailbox import WaitState
from retinue.storage.reviews import Question
from retinue.storage.store import Transaction
from retinue.types.errors import RetinueError
from retinue.types.messages import OpenWait
from retinue.types.values import Json, encode, fingerprint
from retinue.types.waits import WAIT_ID_PREFIX, MessageWait

_MAX_QUESTION_CHARS = 20_000


class DeadlinePassed(RetinueError):
    """No message came in time, and nothing was given to go on with."""


def record_plain_call(record: CallRecord, arguments: Json, result: ToolResult, **remarks: Json) -> None:
    """Fills in the record of a call that Retinue answers itself, and that therefore has no effect."""
    row, change, failed = record.row, record.change, result.format == "error"
    record.set_arguments(arguments)
    record.set_reasoning(CALL_REASON.get())
    row.reusable = not failed
    reference = {"snapshot": record.set_result(result.value, result.format), "summary": change.summary(result.value)}
    outcome = {"error": reference | {"type": result.value["type"]}} if failed else {"result": reference}
    change.event("tool_call_finished", tool=row.name, position=row.position, **outcome, **remarks)


class Mailbox:
    """One attempt's waits."""

    def __init__(
        self, journal: Journal, fence: Fence, tracker: CallTracker, reviews: Reviews, playback: Playback | None
    ) -> None:
        self._playback = playback
        self._journal, self._fence, self._tracker, self._reviews = journal, fence, tracker, reviews
        self._pending: list[tuple[WaitState, float]] = []
        """The waits of suspended calls, each with the time at which it was read."""

    def open_waits(self) -> list[OpenWait]:
        """What the workflow is to wait for, once this attempt has ended."""
        now = time.monotonic()
        return [
            OpenWait(
                wait_id=wait.wait_id if wait.name else None,
                seconds=wait.seconds_left and max(wait.seconds_left - (now - read_at), 0.001),
            )
            for wait, read_at in self._pending
        ]

    async def receive(self, asked: MessageWait, *, keep_silence: bool = False) -> Json:
        """Gives the value of the next message of that name, or at the deadline `otherwise`.

        With `keep_silence`, a rerun replays a deadline that passed, and does not wait again.
        """
        if asked.json_schema is not None:
            _check_schema(asked.json_schema)
        subject = {"name": asked.name, "schema": asked.json_schema}
        arguments = asked.model_dump(include={"name", "deadline"}, exclude_none=True)
        entry = await self._wait("receive", arguments, subject, asked.deadline, keep_silence=keep_silence)
        if entry.value is not None:
            return entry.value["value"]
        if "otherwise" not in asked.model_fields_set:
            raise DeadlinePassed(f"No message {asked.name!r} came before the deadline.")
        return asked.otherwise

    async def sleep(self, seconds: float) -> None:
        """Returns once that long has passed since the first attempt got here."""
        await self._wait("sleep", {"seconds": seconds}, {"name": None, "seconds": seconds}, seconds, keep_silence=True)

    async def ask_person(self, question: str, schema: dict[str, Json] | None, deadline: float | None) -> Json:
        """Gives a person's answer, which is text unless `schema` says otherwise. Raises `Rejected` if there is none."""
        if not question.strip() or len(question) > _MAX_QUESTION_CHARS:
            raise BadInput(f"A question needs 1 to {_MAX_QUESTION_CHARS:,} characters.")
        if schema:
            _check_schema(schema)
        arguments: dict[str, Json] = {"question": question} | ({"schema": schema} if schema else {})
        key, request_hash = self._key("ask_person", arguments)
        entry: Entry | None
        if self._playback:
            entry = await self._play_back(self._playback, "ask_person", arguments, arguments, key, request_hash)
        elif (entry := self._journal.lookup(key, request_hash)) is None:
            answer = await self._reviews.answer(key) or await self._reviews.ask(
                Question(
                    position=key,
                    kind="question",
                    question=question,
                    proposal=None,
                    tool="ask_person",
                    reasoning=CALL_REASON.get(),
                    schema=schema or {"type": "string"},
                    deadline=deadline,
                )
            )

            async def record_answer(record: CallRecord) -> None:
                record_plain_call(record, arguments, _as_result(answer))

            entry = await self._journal.run(key, request_hash, record_answer, kind="tool", name="ask_person")
        return ToolResult(entry.value, entry.row.format).unwrap()

    def _key(self, tool: str, asked: Json) -> tuple[str, str]:
        if inside_call():  # the tool would start again after the wait, and so act twice
            raise RetinueError(f"{tool} cannot be used inside a tool. Call it from the subagent's own code.")
        request_hash = self._journal.digester.fingerprint(tool, asked)
        return f"{tool}:{request_hash[:12]}.{self._journal.next_occurrence(tool, request_hash)}", request_hash

    async def _wait(
        self, tool: str, arguments: Json, subject: dict[str, Json], seconds: float | None, *, keep_silence: bool
    ) -> Entry:
        """The call's entry, whose value is the message, or None if the deadline came first."""
        key, request_hash = self._key(tool, subject)
        if self._playback:
            return await self._play_back(self._playback, tool, arguments, subject, key, request_hash)
        if entry := self._journal.lookup(key, request_hash):
            return entry
        wait_id = WAIT_ID_PREFIX + fingerprint(self._fence.task.task_id, key)[:19]
        opened = await self._tracker.run_shielded(self._open(wait_id, subject, seconds))
        if not opened.is_over:
            self._pending.append((opened, time.monotonic()))
            await self._tracker.suspend()

        async def close(record: CallRecord, tx: Transaction) -> None:
            wait = await queries.mailbox.wait(tx, wait_id)  # a message may have come at the last moment
            await queries.mailbox.close_wait(tx, wait_id)
            message = ToolResult(await tx.snapshot_value(wait.message_body))
            record_plain_call(record, arguments, message, message_key=wait.message_key)
            record.row.started_at, record.row.reusable = wait.opened_at, keep_silence or message.value is not None

        return await self._journal.run_in_transaction(key, request_hash, close, kind="tool", name=tool)

    async def _play_back(
        self, playback: Playback, tool: str, arguments: Json, asked: Json, key: str, request_hash: str
    ) -> Entry:
        """An eval waits for nothing. A message or an answer is the recorded one, and a sleep is over at once."""

        async def answer(record: CallRecord) -> None:
            result, occurrence = ToolResult(None), int(key.rpartition(".")[2])
            if found := await playback.tool_call(tool, arguments, [asked], occurrence, may_repeat=False):
                result = ToolResult(await self._fence.store.snapshot_value(found.result), found.format)
            elif tool != "sleep" or playback.is_replay:
                error = await playback.missing_call(tool, arguments, None)
                record_plain_call(record, arguments, ToolResult.error(type(error).__name__, str(error)))
                record.row.replay = False
                await self._journal.commit(record)
                await self._tracker.end_attempt(error)
            record_plain_call(record, arguments, result, from_record=True)

        return await self._journal.run(key, request_hash, answer, kind="tool", name=tool)

    async def _open(self, wait_id: str, subject: dict[str, Json], seconds: float | None) -> WaitState:
        """Opens the wait, unless an earlier attempt has, and looks for a message that came before it."""
        store, task = self._fence.store, self._fence.task
        name = subject["name"] and self._journal.digester.fingerprint(subject["name"])
        snapshot = await store.store_bytes(task.run_id, encode(subject), self._journal.digester)

        async def open_and_look(tx: Transaction) -> WaitState:
            await queries.mailbox.open_wait(tx, wait_id, task.run_id, task.task_id, name, snapshot, seconds)
            if name:
                await mailbox.release_held(tx, task.run_id)
                await mailbox.hand_out(tx, task.run_id, name, awake=wait_id)
            return await queries.mailbox.wait(tx, wait_id)

        return await store.transact(task.run_id, open_and_look)


def _check_schema(schema: dict[str, Any]) -> None:
    if len(encode(schema)) > 100_000:
        raise BadInput("The schema is over the limit of 100,000 bytes.")
    if problem := find_schema_problem(schema):
        raise BadInput(f"The schema is not a valid JSON Schema: {problem[1]}")


def _as_result(answer: dict[str, Json]) -> ToolResult:
    if answer["decision"] == "answer":
        return ToolResult(answer["output"])
    if answer["channel"] == "deadline":
        return ToolResult.error("rejected", "Nobody answered the question before its deadline.")
    return ToolResult.error("rejected", str(Rejected.from_answer("The question", answer)))
