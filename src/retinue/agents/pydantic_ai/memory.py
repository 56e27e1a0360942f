"""`remember: true`: an agent in a thread goes on with the conversation that it ended an earlier run with.

A task puts its whole conversation into its journal as it ends. The next copies that into its own as it begins, so each
task's record stands alone, and every attempt starts from the same.
"""

from dataclasses import replace
from datetime import datetime

from pydantic_ai import ModelMessage, ModelRequest, ToolAvailabilityDeltaPart, UserPromptPart

from retinue.agents.pydantic_ai import transcript
from retinue.agents.pydantic_ai.conversation import Conversation
from retinue.agents.pydantic_ai.stored import LIBRARY_FORMAT, TypeCodec
from retinue.journal.context import TaskContext
from retinue.journal.journal import CallRecord
from retinue.journal.mailbox import record_plain_call
from retinue.journal.tool_calls import ToolResult
from retinue.storage import queries
from retinue.storage.store import Reader
from retinue.storage.threads import place_of
from retinue.types.evals import REMEMBERED
from retinue.types.values import Json, as_text, encode, fingerprint, well_formed

_CODEC = TypeCodec(list[ModelMessage])
_MOST_BYTES_WITH_FILES = 8 * 2**20
"""Images cost few tokens for their size, so they could outgrow a snapshot long before they fill the context."""
_EDIT_PROMPT = "A reviewer changed your last answer. It went out as:\n{}"


async def recall(context: TaskContext, conversation: Conversation) -> list[ModelMessage]:
    """The messages that the task's conversation is to begin with. Mostly there are none."""
    if not context.definition.remember:
        return []
    journal = conversation.calls.journal

    async def look_up(record: CallRecord) -> None:
        record.set_result(await _find(conversation.calls.models.store, context), LIBRARY_FORMAT)

    found = (await journal.run(REMEMBERED, "", look_up, kind="library", name=REMEMBERED)).value
    if not found:
        return []
    messages: list[ModelMessage] = _CODEC.load(found["messages"])

    async def show(record: CallRecord) -> None:  # as plain JSON, for `show`, `why` and the console
        record_plain_call(record, {"run_id": found["run_id"]}, ToolResult(transcript.as_entries(messages)))

    await journal.run("remember", "", show, kind="tool", name="remember")
    conversation.begin_after(messages, fingerprint(found["messages"]))
    return messages


async def _find(reader: Reader, context: TaskContext) -> Json:
    task, place = context.task, await place_of(reader, context.task.root_id)
    if not (place and place.previous_at):
        return None
    until = datetime.fromisoformat(place.previous_at)
    if (row := await queries.threads.last_conversation(reader, place.thread, until, task.key, task.agent)) is None:
        return None
    values = await reader.snapshot_values([row.conversation, row.review])
    messages, review = values[row.conversation], values.get(row.review)
    if review and review["edited"]:
        told = UserPromptPart(_EDIT_PROMPT.format(well_formed(as_text(review["output"]))))
        messages += _CODEC.dump([ModelRequest([told])])
    return {"run_id": row.run_id, "messages": messages}


async def memorize(context: TaskContext, conversation: Conversation, messages: list[ModelMessage]) -> None:
    """Journals the conversation as the model would next get it: what was compacted stays so."""
    if not (context.definition.remember and context.run.thread):
        return

    async def write(record: CallRecord) -> None:
        kept = [_without_state(message) for message in conversation.compacted(messages)]
        kept = [message for message in kept if message.parts]
        if len(encode(stored := _CODEC.dump(kept))) > _MOST_BYTES_WITH_FILES:
            stored = _CODEC.dump(list(map(transcript.without_files, kept)))
        record.set_result(stored, LIBRARY_FORMAT)
        record.row.reusable = False

    key = f"conversation.{len(context.feedback)}"
    await conversation.calls.journal.run(key, conversation.history_hash, write, kind="library", name="conversation")


def _without_state(message: ModelMessage) -> ModelMessage:
    """The next run has instructions and tools of its own."""
    if not isinstance(message, ModelRequest):
        return message
    parts = [part for part in message.parts if not isinstance(part, ToolAvailabilityDeltaPart)]
    return replace(message, parts=parts, instructions=None)
