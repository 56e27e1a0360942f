"""The ledger of effects: what a run, its reruns and its forks have done about a `once` call that comes up."""

import re
from collections.abc import Awaitable, Callable, Collection, Set
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypeAlias

from retinue.definitions.effect_keys import KeyRule, rule_from_team
from retinue.journal.context import RunConfig, TaskContext
from retinue.journal.tracker import inside_call
from retinue.storage import attested, queries
from retinue.storage.change import Change
from retinue.storage.digests import UNKEYED
from retinue.storage.queries.effects import PossibleRepeats
from retinue.storage.rows import EffectRow
from retinue.storage.store import Reader
from retinue.types.errors import ToolError
from retinue.types.values import Json, as_text

_COMPARED_ACTS = 50
_SHOWN_ACTS = 5
_COMPARED_BYTES = 4000

ChangeSince: TypeAlias = Callable[[EffectRow], Awaitable[str | None]]
"""Names what has changed about a tool since an act, such as its code, or gives None."""


@dataclass(frozen=True, kw_only=True)
class Intent:
    """Which side effect a call is about to have."""

    tool: str
    request_hash: str
    call_key: str
    """Follows from the task's identity, the arguments and how many equal calls came before."""
    idempotency_key: str
    """The call key, or else a digest of the user's key."""
    outer_key: str | None = None
    """For a call that a tool makes, the call key of the outermost tool. For a program's call, its conversation."""
    beside: Collection[str] = ()
    """Outer keys whose acts are surely other ones."""
    key_rule: str | None = None
    """With a key of the user's, the digest of its rule."""


@dataclass(frozen=True, kw_only=True)
class LedgerAnswer:
    """What the ledger says of an intent."""

    verdict: Literal["new", "done", "in_progress", "unknown", "doubt"]
    """`unknown` was started and has no result. `doubt` may repeat an act, or may have to be done again."""
    tries: int = 0
    """How often the call has been started."""
    seen_until: datetime | None = None
    """The intent commits only if no other execution has called the tool since."""
    act: EffectRow | None = None
    """The record of this very call."""
    similar_keys: tuple[str, ...] = ()
    """With a doubt and no `act`, the idempotency keys of the acts that the call might repeat."""
    count: int = 1
    """How many acts the doubt is about."""
    question: str = ""
    doubted_since: float = 0
    """When the newest cause of the doubt arose, as a timestamp. An earlier approval does not cover it."""
    outdated: bool = False
    """With `done`, whether the tool has changed since it acted. A later `--latest` then asks about the call."""


class Ledger:
    """One attempt's view of the ledger."""

    def __init__(self, reader: Reader, context: TaskContext, input: Json, change_since: ChangeSince) -> None:
        self.asked: set[str] = set()
        """The call keys, and the identities of children, that the subagent has asked for in its current pass.

        An earlier act of the task that is not among them may be the next call again, in other words. A runner starts
        a new pass when a reviewer sends the answer back, since the model may then do over what it has done.
        """
        self.outer_asked: set[str] = set()
        """Those of `asked` that no tool has asked for. A replay notes only these, since it runs no tool."""
        self._reader, self._context, self._input, self._change_since = reader, context, input, change_since

    def start_pass(self, replayed: Set[str] = frozenset()) -> None:
        """Forgets what was asked for. A pass that goes on from a checkpoint starts with its `outer_asked`."""
        self.asked, self.outer_asked = set(replayed), set(replayed)

    def note_asked(self, key: str) -> None:
        """Adds a call key, or the identity of a child, to the current pass."""
        self.asked.add(key)
        if not inside_call():
            self.outer_asked.add(key)

    def with_key(self, intent: Intent, arguments: dict[str, Json], own_rule: KeyRule | None) -> Intent:
        """The intent with the user's key, if there is one. The team's rule goes before the tool's own."""
        if (rule := rule_from_team(self._context.run.team.effect_keys, intent.tool) or own_rule) is None:
            return intent
        try:
            key = rule.make(arguments, self._input)
        except Exception as error:
            raise ToolError(
                f"{intent.tool} was not called, because its key could not be made from the arguments "
                f"{', '.join(arguments)}. {type(error).__name__}: {error}"
            ) from None
        if key is None or key == "":
            return intent
        # A key for the whole project must give the same digest for good, whichever keys come and go. So it has none.
        salt, digester = "", UNKEYED
        if rule.scope == "run":
            salt, digester = self._context.run.lineage, self._reader.keyring.digester_of(self._context.task.definition)
        digest = digester.fingerprint("key", salt, intent.tool, key if isinstance(key, dict | list) else as_text(key))
        return replace(intent, idempotency_key=digest[:32], key_rule=rule.digest)

    async def look_up(self, intent: Intent) -> LedgerAnswer:
        """Looks for the same call, and else for calls of the same tool that this one might repeat."""
        # In this order: whatever is added after the first query keeps the intent from committing.
        others = await self._possible_repeats(intent)
        rows = await queries.effects.tries(self._reader, [intent.idempotency_key], intent.call_key)
        answer = LedgerAnswer(verdict="new", tries=rows[0].tries if rows else 0, seen_until=others.seen_until)
        if act := _last_word(rows):
            return await self._judge(replace(answer, act=act), act, intent)
        if others.newest_at is None:
            return answer
        earlier = "an earlier call" if others.count == 1 else f"one of {others.count:,} earlier calls"
        return replace(
            answer,
            verdict="doubt",
            similar_keys=tuple(others.keys),
            count=others.count,
            question=f"This may repeat {earlier} of {intent.tool}. Call it anyway?",
            doubted_since=others.newest_at.timestamp(),
        )

    async def _possible_repeats(self, intent: Intent) -> PossibleRepeats:
        """A call beside this one may begin and act while the query is on its way. It is then asked again."""
        task = self._context.task
        while True:
            known = self.asked.union(intent.beside)
            others = await queries.effects.possible_repeats(
                self._reader,
                self._context.run.lineage,
                task.root_id,
                task.task_id,
                task.key,
                intent.tool,
                intent.request_hash,
                intent.call_key,
                intent.key_rule,
                list(known),
                _COMPARED_ACTS,
            )
            if others.newest_at is None or known >= self.asked.union(intent.beside):
                return others

    async def _judge(self, answer: LedgerAnswer, act: EffectRow, intent: Intent) -> LedgerAnswer:
        if act.state in ("started", "raised"):
            return replace(answer, verdict="in_progress" if act.in_progress else "unknown")
        task, since = self._context.task, act.began_at
        if act.erased:
            cause = "in a run that has since been archived or forgotten"
        elif act.root_id == task.root_id:
            return replace(answer, verdict="done")
        elif marked_at := await self._marked_wrong_at(act):
            cause, since = "and was marked as wrong", marked_at
        elif await self._went_to_another_server(act):
            cause = "but its MCP server was set up otherwise"
        elif intent.key_rule and act.key == intent.idempotency_key:
            return replace(answer, verdict="done")
        elif await queries.effects.saw_otherwise(self._reader, task.task_id, act.run_id, act.root_id, act.identity):
            cause = "but the task has now read something else"
        elif (change := await self._change_since(act)) and await self._was_given_latest_since(act):
            cause = f"but {change}"
        else:
            return replace(answer, verdict="done", outdated=bool(change))
        question = f"{intent.tool} has already run, {cause}. Run it again?"
        return replace(answer, verdict="doubt", question=question, doubted_since=since.timestamp())

    async def _marked_wrong_at(self, act: EffectRow) -> datetime | None:
        """A task that is only one call can be done afresh only by making that call again, so its mark is the act's."""
        lineages, identities = [self._context.run.lineage, act.lineage], [self._context.task.identity, act.identity]
        marked_at = await queries.effects.marked_wrong_at(self._reader, lineages, identities)
        return marked_at if marked_at and marked_at > act.began_at else None

    async def _was_given_latest_since(self, act: EffectRow) -> bool:
        latest_at = self._context.run.options.latest_at
        return bool(latest_at and latest_at != (await RunConfig.read(self._reader, act.root_id)).options.latest_at)

    async def _went_to_another_server(self, act: EffectRow) -> bool:
        name = act.tool.partition(".")[0]
        now = self._context.run.team.mcp.get(name)
        if now is None or not await queries.tasks.get(self._reader, [act.root_id]):
            return False
        run = await RunConfig.read(self._reader, act.root_id)
        then = run.within(self._context.definition.team).team.mcp.get(name)
        return then is None or then.model_dump(exclude={"approval"}) != now.model_dump(exclude={"approval"})

    async def earlier_calls(self, answer: LedgerAnswer, arguments: Json) -> list[EffectRow]:
        """The acts to show a reviewer, with the one whose arguments are most like these first."""
        if answer.act:
            return [answer.act]
        rows = await queries.effects.tries(self._reader, answer.similar_keys, None)
        acts = [act for key in answer.similar_keys if (act := _last_word([row for row in rows if row.key == key]))]
        bodies, words = await self._reader.snapshot_bytes(act.arguments for act in acts), _words(as_text(arguments))

        def likeness(act: EffectRow) -> float:
            theirs = _words(bodies.get(act.arguments or "", b"")[:_COMPARED_BYTES].decode(errors="ignore"))
            return len(words & theirs) / (len(words | theirs) or 1)

        return sorted(acts, key=likeness, reverse=True)[:_SHOWN_ACTS]

    def is_own(self, act: EffectRow) -> bool:
        """Whether this very task made that try."""
        return (act.root_id, act.identity) == (self._context.task.root_id, self._context.task.identity)

    def record(self, change: Change, intent: Intent, state: str, tries: int, **columns: Json) -> dict[str, Json]:
        """Adds a try at an act to a change, or the outcome of that try. Returns what the change's event is to say."""
        change.effect(
            key=intent.idempotency_key,
            lineage=self._context.run.lineage,
            tool=intent.tool,
            basis=intent.request_hash,
            call_key=intent.call_key,
            outer_key=intent.outer_key,
            key_rule=intent.key_rule,
            state=state,
            tries=tries,
            **columns,
        )
        return attested.ledger_entry(change.document["effect"])


def _last_word(rows: list[EffectRow]) -> EffectRow | None:
    """The row that says how an act stands. If its last try was declined, an earlier one that acted still counts."""
    if rows and rows[0].state == "declined":
        return next((row for row in rows if row.state in ("done", "same")), None)
    return rows[0] if rows else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:_COMPARED_BYTES]))
