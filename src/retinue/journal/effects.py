"""What the record says of a call to a `once` tool that is about to be made."""

from dataclasses import dataclass

from retinue.journal.context import TaskContext
from retinue.journal.journal import Journal
from retinue.storage import queries
from retinue.storage.control import MARKED_WRONG
from retinue.storage.rows import EffectRow
from retinue.storage.store import Reader
from retinue.types.specs import SINGLE_CALL_KINDS


@dataclass(frozen=True)
class Intent:
    """Which side effect a call is about to have."""

    idempotency_key: str
    tool: str
    """The tool's name. For a call that another tool makes, that call's idempotency key stands in front."""
    request_hash: str
    occurrence: int
    """How many equal calls the task has made before."""


@dataclass(frozen=True)
class EffectHistory:
    """What earlier attempts and executions did about an intent. With nothing set, the call may simply be made."""

    tries: int = 0
    """How often the call has been started."""
    done: EffectRow | None = None
    """The effect whose result this call takes, without acting."""
    outcome_unknown: bool = False
    """The call was started, and no result was recorded."""
    question: str | None = None
    """What a person must say yes to first, since the call may repeat another."""


async def effect_history(reader: Reader, context: TaskContext, journal: Journal, intent: Intent) -> EffectHistory:
    """Looks for the same call, and for calls of the same tool that this one might repeat."""
    task = context.task
    effects = await queries.tasks.effects(reader, task.task_id, intent.tool, intent.request_hash)
    own = next((effect for effect in effects if effect.key == intent.idempotency_key), None)
    tries = own.tries if own else 0
    if own and own.state == "started":
        return EffectHistory(tries, outcome_unknown=True)
    if own and own.state == "done":
        if own.root_id != task.root_id and await _must_be_redone(reader, context):
            question = f"{intent.tool} has already run, and was marked as wrong. Run it again?"
            return EffectHistory(tries, question=question)
        return EffectHistory(tries, done=own)

    acted = [effect for effect in effects if effect.state != "declined"]
    equal = [e for e in acted if e.request_hash == intent.request_hash and e.identity != task.identity]
    by_replaced_task = [effect for effect in equal if effect.task_key == task.key and effect.state == "done"]
    if len(by_replaced_task) > intent.occurrence:
        return EffectHistory(tries, done=by_replaced_task[intent.occurrence])
    # An effect that this attempt has not asked for again may be this very call, with its arguments reworded.
    unmatched = [effect for effect in acted if not journal.has_occurred("tool", intent.tool, effect.request_hash)]
    if suspects := unmatched + (equal if intent.occurrence == 0 else []):
        how = "with the same arguments" if suspects[0].request_hash == intent.request_hash else "with other arguments"
        question = f"This tool was already called {how}, by an earlier try at {suspects[0].task_key}. Call it again?"
        return EffectHistory(tries, question=question)
    return EffectHistory(tries)


async def _must_be_redone(reader: Reader, context: TaskContext) -> bool:
    """A task that is nothing but one call can only be done afresh by making that call again."""
    if context.task.kind not in SINGLE_CALL_KINDS:
        return False
    predecessors = await context.run.predecessors(reader, [context.task.identity])
    return any(task.error_type == MARKED_WRONG for task in predecessors)
