"""Budgets and model limits. Before a model request is sent, the most that it can cost is reserved in Postgres."""

import asyncio
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias
from weakref import WeakValueDictionary

from retinue.journal import prices
from retinue.journal.context import TaskContext
from retinue.journal.fence import Fence
from retinue.journal.tracker import CallTracker
from retinue.storage.queries.reservations import ReservationAnswer, ReservationRequest
from retinue.types.config import ModelConfig
from retinue.types.options import Budget

USUAL_OUTPUT_TOKENS = 4096
"""What an answer of unknown length counts as: against a limit by the minute, and against a budget if it is lost."""
MOST_OUTPUT_TOKENS = 128_000
"""The longest that an answer is assumed to be, if neither its request nor its model's profile sets a limit."""
_LEAST_OUTPUT_TOKENS = 256
"""With room for fewer than this beside the model's thinking, a budget counts as used up."""
_LEAST_SHARE_TOKENS = 16_384
"""Requests that share a budget wait for each other rather than take less than this."""
_POLL_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 60
"""After this the attempt suspends, which frees its slot, and goes to the back of Temporal's queue."""
_NO_LIMITS = ModelConfig()


@dataclass(frozen=True)
class Shortfall:
    """A budget that has too little left for a request."""

    scope: str
    """Whose it is: `run`, `task`, or the id of a sub-team's task."""
    ceiling: Budget
    message: str


@dataclass(frozen=True)
class RequestSize:
    """The tokens of a request, if no budget holds it back."""

    input_tokens: int
    output_tokens: int
    """The longest that its answer can be."""
    thinking_tokens: int = 0
    """The part of the output that the model must be allowed for thinking."""
    has_own_limit: bool = False
    """Whether `output_tokens` is a setting of the user's, and so says what to expect."""


@dataclass
class Reservation:
    """The most that one request may spend. It counts against budgets and limits until the real usage is committed."""

    id: str
    model: str
    size: RequestSize
    output_tokens: int
    """The answer must keep to this."""
    may_share: bool
    usd: float = 0
    shortfall: Shortfall | None = None
    """Set if a budget has no more left than `output_tokens`."""
    share: int | None = None
    """Set once it has found the budget crowded: the output that it makes do with, so that others can run beside it."""

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.size.input_tokens + self.output_tokens


_Verdict: TypeAlias = Reservation | Literal["wait", "suspend"]


class WaitingRequests:
    """The requests of one worker process that wait for room in a budget or a limit."""

    def __init__(self) -> None:
        self.settled = asyncio.Event()
        """Is set, and replaced, when a reservation of this process is settled."""
        self._queues: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    def queue(self, *name: str) -> asyncio.Lock:
        """The lock of that name. Only the request that holds it polls Postgres, and the rest wait in order."""
        return self._queues.setdefault(name, asyncio.Lock())


class Budgets:
    """Keeps one attempt's model requests within the budgets of its task and its run, and within each model's limits."""

    def __init__(self, context: TaskContext, fence: Fence, tracker: CallTracker, waiting: WaitingRequests) -> None:
        self.shortfall: Shortfall | None = None
        """The budget that a suspended request waits for. The run is paused when the attempt ends."""
        self._context, self._fence, self._tracker, self._waiting = context, fence, tracker, waiting

    @property
    def has_ceiling(self) -> bool:
        """Whether the task, a sub-team above it or its run has a budget."""
        task, run = self._context.task, self._context.run_budget
        return bool(run.tokens or run.usd or task.budget_tokens or task.budget_usd or self._context.budgeted_teams)

    def apply_to(self, model: str) -> bool:
        """Whether a request to that model needs a reservation."""
        return self.has_ceiling or self._limits(model).limited

    async def reserve(self, model: str, size: RequestSize, *, may_share: bool) -> Reservation:
        """Waits for room for the request, and reserves it. If a budget is used up, the caller is suspended.

        The answer gets all that it can use, or else all that the budgets have left. Only with `may_share` does it get
        less than that for the sake of other requests.
        """
        task, limits = self._context.task, self._limits(model)
        teams = self._context.budgeted_teams
        if self._context.run_budget.usd or any(owner.budget_usd for owner in (task, *teams)):
            prices.require_price(self._context.config, model)
        wanted = Reservation(os.urandom(16).hex(), model, size, size.output_tokens, may_share)

        # Under a limit each run asks for one request at a time, so runs take turns, whatever their size.
        has_own_budget = (task.budget_tokens or task.budget_usd or teams) and not limits.limited
        queue = self._waiting.queue(model, task.run_id, task.task_id if has_own_budget else "")
        verdict = "wait" if limits.limited or queue.locked() else await self._try(wanted)
        if verdict == "wait":
            verdict = await self._wait_for_room(queue, wanted)
        return verdict if isinstance(verdict, Reservation) else await self._tracker.suspend()

    async def run_out(self, shortfall: Shortfall) -> NoReturn:
        """Suspends the caller until someone raises that budget."""
        self.shortfall = shortfall
        await self._tracker.suspend()

    def notify_settled(self) -> None:
        """Lets the waiting requests of this process ask again at once."""
        self._waiting.settled.set()
        self._waiting.settled = asyncio.Event()

    def _limits(self, model: str) -> ModelConfig:
        return self._context.config.models.get(model, _NO_LIMITS)

    async def _wait_for_room(self, queue: asyncio.Lock, wanted: Reservation) -> _Verdict:
        tracker, has_waited = self._tracker, queue.locked()
        try:
            with tracker.rate_limited():
                async with asyncio.timeout(max(_LONGEST_WAIT_SECONDS - tracker.rate_limited_seconds, 1)):
                    await queue.acquire()
        except TimeoutError:
            return "suspend"
        try:
            while not (has_waited and await self._fence.is_paused()):
                settled = self._waiting.settled
                if (verdict := await self._try(wanted)) != "wait":
                    return verdict
                if tracker.rate_limited_seconds > _LONGEST_WAIT_SECONDS:
                    break
                has_waited = True
                with tracker.rate_limited(), suppress(TimeoutError):
                    await asyncio.wait_for(settled.wait(), _POLL_SECONDS)
            return "suspend"
        finally:
            queue.release()

    async def _try(self, reservation: Reservation) -> _Verdict:
        """Asks Postgres for the reservation, cut down to what the budgets have left."""
        size = reservation.size
        reservation.output_tokens, reservation.shortfall = reservation.share or size.output_tokens, None
        while not self._tracker.is_closed:
            reservation.usd = self._most_usd(reservation, reservation.output_tokens)
            answer = await self._fence.store.reserve(self._request(reservation))
            if answer.scope is None:
                return reservation if answer.granted else "wait"
            affordable = self._affordable_output(answer, reservation)
            if answer.crowded:
                even_share = affordable // self._context.run.team.concurrency
                share = max(even_share, size.thinking_tokens + _LEAST_SHARE_TOKENS)
                if not reservation.may_share or share >= reservation.output_tokens:
                    return "wait"
                reservation.output_tokens = reservation.share = share
                reservation.shortfall = None
                continue
            reservation.shortfall = self._shortfall(answer.scope, answer)
            reservation.output_tokens = min(affordable, reservation.output_tokens - 1)
            if reservation.output_tokens < size.thinking_tokens + _LEAST_OUTPUT_TOKENS:
                # The budget is too small even with no other request in flight, so waiting cannot help.
                self.shortfall = reservation.shortfall
                break
        return "suspend"

    def _request(self, reservation: Reservation) -> ReservationRequest:
        task, limits, size = self._context.task, self._limits(reservation.model), reservation.size
        likely = min(reservation.output_tokens, size.output_tokens if size.has_own_limit else USUAL_OUTPUT_TOKENS)
        if limits.tokens_per_minute:  # or one request would fill the minute before anything is known of its answer
            likely = min(likely, max(limits.tokens_per_minute // 4, _LEAST_OUTPUT_TOKENS))
        return ReservationRequest(
            permit_id=reservation.id,
            run_id=task.run_id,
            task_id=task.task_id,
            sub_teams=[team.task_id for team in self._context.budgeted_teams],
            attempt=task.attempt,
            model=reservation.model,
            tokens=size.input_tokens + likely,
            usd=self._most_usd(reservation, likely),
            most_tokens=reservation.tokens,
            most_usd=reservation.usd,
            concurrent=limits.concurrent,
            requests_per_minute=limits.requests_per_minute,
            tokens_per_minute=limits.tokens_per_minute,
        )

    def _most_usd(self, reservation: Reservation, output_tokens: int) -> float:
        config, input_tokens = self._context.config, reservation.size.input_tokens
        return prices.highest_cost(config, reservation.model, input_tokens, output_tokens) or 0

    def _affordable_output(self, account: ReservationAnswer, reservation: Reservation) -> int:
        """How many output tokens a budget can pay for, with nothing else in flight."""
        tokens = sys.maxsize
        if account.budget_tokens:
            tokens = account.budget_tokens - account.spent_tokens - reservation.size.input_tokens
        if account.budget_usd:
            for_input = self._most_usd(reservation, 0)
            left, for_output = account.budget_usd - account.spent_usd - for_input, reservation.usd - for_input
            if left < 0:
                return 0
            if for_output > 0:
                tokens = min(tokens, int(left / for_output * reservation.output_tokens))
        return tokens

    def _shortfall(self, scope: str, account: ReservationAnswer) -> Shortfall:
        ceiling = Budget.model_construct(tokens=account.budget_tokens, usd=account.budget_usd)
        spent = [f"{account.spent_tokens:,} of {ceiling.tokens:,} tokens"] if ceiling.tokens else []
        spent += [f"${account.spent_usd:.4f} of ${ceiling.usd:g}"] if ceiling.usd else []
        owner = next((team for team in self._context.budgeted_teams if team.task_id == scope), self._context.task)
        budget = "The run's budget" if scope == "run" else f"The budget of task {owner.key}"
        return Shortfall(scope, ceiling, f"{budget} has no room for the next call: {' and '.join(spent)} spent.")
