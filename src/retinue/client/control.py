"""The client's methods that pause, resume and cancel runs, give hints, and decide reviews.

Each takes effect once Postgres has it, whether or not Temporal or a worker is up.
"""

import math
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import ValidationError

from retinue.client.options import BudgetLike, parse_budget
from retinue.client.reading import ReadMethods
from retinue.inspection.edits import restore_choice, restore_masked
from retinue.inspection.runs import find_run
from retinue.storage import control, hints, reviews
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import Notice
from retinue.types.values import to_json


class ControlMethods(ReadMethods):
    """The part of `Client` that steers runs and decides reviews."""

    async def pause(
        self, run: str, key: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> None:
        """Holds the run, or one task and those below it, before its next model or tool call."""
        await self._apply(run, lambda tx, root: control.pause(tx, root, key, self._actor(by, reason)))

    async def resume(
        self,
        run: str,
        key: str | None = None,
        *,
        budget: BudgetLike | None = None,
        reason: str | None = None,
        by: str | None = None,
    ) -> str:
        """Lets a paused run or task go on. Returns a sentence that says what did, since that may be nothing.

        `budget` is the new ceiling of task `key`. With no key, it is that of whatever ran out, or else of the run.
        """
        from retinue.tasks.launch import check_new_budget

        ceiling, outcome = parse_budget(budget), ""

        async def resume(tx: Transaction, root: TaskRow) -> Notice:
            nonlocal outcome
            await check_new_budget(tx, self._settings, root, ceiling)
            outcome = await control.describe_resume(tx, root, key, ceiling)
            return await control.resume(tx, root, key, self._actor(by, reason), ceiling)

        await self._apply(run, resume)
        return outcome

    async def cancel(
        self, run: str, key: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> None:
        """Ends the run, or one task and those below it, and stops their subagents."""
        await self._apply(run, lambda tx, root: control.cancel(tx, root, key, self._actor(by, reason)))

    async def fail(self, run: str, key: str, *, reason: str | None = None, by: str | None = None) -> None:
        """Marks a task as wrong, so that the next rerun does it afresh."""
        await self._apply(run, lambda tx, root: control.mark_wrong(tx, root, key, self._actor(by, reason)))

    async def tell(self, run: str, key: str, text: str, *, by: str | None = None) -> None:
        """Gives an open task a hint, which its agent gets with its next model call."""
        request_id = uuid.uuid4().hex
        await self._apply(run, lambda tx, root: hints.tell(tx, root, key, text, self._actor(by), request_id))

    async def decide(
        self,
        review_id: str,
        decision: str,
        *,
        output: object = None,
        reason: str | None = None,
        by: str | None = None,
        from_masked: bool = False,
    ) -> None:
        """Decides a review. The first decision wins.

        `output` is the edit for `approve`, the call's result for `happened`, or the answer for `answer`. Only `None`
        means that there is none: an empty value is an edit like any other. Pass `from_masked=True` if it is an edit of
        the masked proposal: masked values that it leaves as they were are then restored.
        """
        review, store = await self._find_review(review_id), await self._store()
        run_id, request_id = review.run_id, uuid.uuid4().hex
        value = to_json(output)
        # The result that a reviewer gives with `happened` is new text, and no edit.
        if output is not None and decision.strip().lower() == "approve":
            if value is None or (isinstance(value, float) and not math.isfinite(value)):
                raise RetinueError("The edit would be null in JSON. Give another value, or reject the review.")
            if from_masked:
                subject = await store.snapshot_value(review.subject) or {}
                value = restore_masked(value, subject.get("proposal"), store.masker)
        if from_masked and review.kind == "question":
            value = restore_choice(value, (await store.snapshot_value(review.subject))["schema"], store.masker)
        who = self._actor(by).by
        try:
            given = reviews.Decision(review_id=review.review_id, decision=decision, by=who, reason=reason, output=value)
        except ValidationError as error:
            raise RetinueError(f"The decision is not valid: {field_errors(error)}") from None
        await self._apply(run_id, lambda tx, _: reviews.decide(tx, run_id, given, self._channel, request_id))

    async def _apply(self, run: str, action: Callable[[Transaction, TaskRow], Awaitable[Notice | None]]) -> None:
        """Runs `action` on the run's root under the run's lock, then tells the workflow what it changed."""
        run_id, store = (await self._find_run(run)).run_id, await self._store()

        async def locked(tx: Transaction) -> Notice | None:
            current = await find_run(tx, run_id)  # read again under the lock, since a rerun changes the root
            return await action(tx, await tx.task(current.root_id))

        if notice := await store.transact(run_id, locked):
            from temporalio.service import RPCError

            from retinue.worker.notices import deliver

            with suppress(RetinueError, RPCError):  # the notice is stored, so a worker will deliver it instead
                await deliver(await self.temporal(), store, run_id, notice)
