"""Budgets and model limits. A call reserves the most that it can spend, in Postgres, before it is made."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from retinue.journal import prices
from retinue.journal.journal import Attempt, Shortfall
from retinue.storage.store import Transaction
from retinue.types.config import ModelConfig
from retinue.types.options import Budget

_LEAST_OUTPUT = 256
"""With room for less than this, a budget counts as used up."""
_POLL = 0.2
_LONGEST_WAIT = 60
"""After this the attempt suspends, which frees its slot, and goes to the back of Temporal's queue."""


@dataclass
class Permit:
    model: str
    input_tokens: int
    output_tokens: int
    """The call's `max_tokens`."""
    usd: float = 0
    shortfall: Shortfall | None = None
    """Set if a budget cut `output_tokens` down."""
    permit_id: str = ""


class Permits:
    def __init__(self) -> None:
        self._turns: WeakValueDictionary[tuple[str, str, str], asyncio.Lock] = WeakValueDictionary()
        self._settled = asyncio.Event()

    def settled(self) -> None:
        """Lets waiting calls of this process look again at once."""
        self._settled.set()
        self._settled = asyncio.Event()

    @staticmethod
    def needed(attempt: Attempt, model: str) -> bool:
        limits = attempt.runtime.settings.config.models.get(model)
        task, run = attempt.task, attempt.run_budget
        return bool((limits and limits.limited) or run.tokens or run.usd or task.budget_tokens or task.budget_usd)

    async def take(self, attempt: Attempt, model: str, input_tokens: int, output_tokens: int) -> Permit:
        """Parks if a budget is used up."""
        gate, task = attempt.gate, attempt.task
        if attempt.run_budget.usd or task.budget_usd:
            prices.require_price(attempt.runtime.settings.config, model)
        # Each run sends one call at a time to the queue in Postgres, so runs take turns, whatever their size.
        own = task.task_id if task.budget_tokens or task.budget_usd else ""
        limited = attempt.runtime.settings.config.models.get(model, ModelConfig()).limited
        turn = self._turns.setdefault((model, task.run_id, "" if limited else own), asyncio.Lock())
        permit_id, waited, my_turn = uuid.uuid4().hex, turn.locked(), False
        with gate.queued(), suppress(TimeoutError):
            async with asyncio.timeout(max(_LONGEST_WAIT - gate.queued_for, 1)):
                my_turn = await turn.acquire()
        if not my_turn:
            await gate.park()
        try:
            while True:
                if gate.closed or (waited and await attempt.is_paused()):
                    break
                settled = self._settled
                permit = Permit(model, input_tokens, output_tokens, permit_id=permit_id)
                verdict = await attempt.store.transact(task.run_id, lambda tx: _ask(tx, attempt, permit))  # noqa: B023
                if verdict is True:
                    return permit
                if verdict is not False:
                    attempt.waits.shortfall = verdict
                    break
                if gate.queued_for > _LONGEST_WAIT:
                    break
                waited = True
                with gate.queued(), suppress(TimeoutError):
                    await asyncio.wait_for(settled.wait(), _POLL)
        finally:
            turn.release()
        return await gate.park()


async def _ask(tx: Transaction, attempt: Attempt, permit: Permit) -> bool | Shortfall:
    """True if granted, False if it must wait."""
    task, config = attempt.task, attempt.runtime.settings.config
    limits = config.models.get(permit.model, ModelConfig())
    if limits.tokens_per_minute:
        permit.output_tokens = min(permit.output_tokens, max(limits.tokens_per_minute // 4, _LEAST_OUTPUT))
    accounts = await tx.fetch("permits.ledger", task.task_id, task.run_id, permit.permit_id)
    for account in accounts:
        room = _room(attempt, account, permit)
        if room < permit.output_tokens:
            permit.shortfall = _shortfall(attempt, account)
            if room < _LEAST_OUTPUT:
                # What calls in flight have reserved is not in this sum, so waiting for them cannot help.
                return permit.shortfall
            permit.output_tokens = room
    tokens = permit.input_tokens + permit.output_tokens
    permit.usd = prices.most(config, permit.model, permit.input_tokens, permit.output_tokens) or 0
    for account in accounts:
        for unit, amount in (("tokens", tokens), ("usd", permit.usd)):
            ceiling = account[f"budget_{unit}"]
            if (
                ceiling
                and account[f"reserved_{unit}"]
                and account[f"spent_{unit}"] + account[f"reserved_{unit}"] + amount > ceiling
            ):
                return False

    granted = True
    if limits.limited:
        await tx.fetch("permits.lock_model", permit.model)
        [load] = await tx.fetch("permits.load", permit.model, permit.permit_id)
        granted = (
            load["concurrent"] < (limits.concurrent or float("inf"))
            and load["requests"] < (limits.requests_per_minute or float("inf"))
            and (not load["tokens"] or load["tokens"] + tokens <= (limits.tokens_per_minute or float("inf")))
        )
    whose = (task.run_id, task.task_id, task.attempt, permit.model)
    await tx.fetch("permits.put", permit.permit_id, *whose, "held" if granted else "waiting", tokens, permit.usd)
    return granted


def _room(attempt: Attempt, account: Any, permit: Permit) -> int:
    """How many output tokens the account can still pay for."""
    room = permit.output_tokens
    if account["budget_tokens"]:
        room = min(room, account["budget_tokens"] - account["spent_tokens"] - permit.input_tokens)
    if account["budget_usd"]:
        config, left = attempt.runtime.settings.config, account["budget_usd"] - account["spent_usd"]
        least = prices.most(config, permit.model, permit.input_tokens, 0) or 0
        whole = prices.most(config, permit.model, permit.input_tokens, permit.output_tokens) or 0
        if whole > left:
            room = min(room, int((left - least) / (whole - least) * permit.output_tokens) if left > least else 0)
    return int(room)


def _shortfall(attempt: Attempt, account: Any) -> Shortfall:
    ceiling = Budget.model_construct(tokens=account["budget_tokens"], usd=account["budget_usd"])
    spent = [f"{account['spent_tokens']:,} of {ceiling.tokens:,} tokens"] if ceiling.tokens else []
    spent += [f"${account['spent_usd']:.4f} of ${ceiling.usd:g}"] if ceiling.usd else []
    whose = "The run's budget" if account["scope"] == "run" else f"The budget of task {attempt.task.key}"
    return Shortfall(account["scope"], ceiling, f"{whose} has no room for the next call: {' and '.join(spent)} spent.")
