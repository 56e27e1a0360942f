"""Pausing, cancelling and deciding. Each holds once Postgres has it, whether or not Temporal or a worker is up."""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import ValidationError

from retinue.client.reading import ReadMethods
from retinue.client.start import BudgetLike, parse_budget
from retinue.storage import control, reviews
from retinue.storage.rows import TaskRow
from retinue.storage.store import Transaction
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import Notice
from retinue.types.values import to_json


class ControlMethods(ReadMethods):
    async def pause(
        self, run: str, key: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> None:
        """Holds the run, or one task and those below it, before its next model or tool call."""
        await self._act(run, lambda tx, root: control.pause(tx, root, key, self._actor(by, reason)))

    async def resume(
        self,
        run: str,
        key: str | None = None,
        *,
        budget: BudgetLike | None = None,
        reason: str | None = None,
        by: str | None = None,
    ) -> None:
        """`budget` is the new ceiling of task `key`; with no key, of whatever ran out, or else of the run."""
        from retinue.tasks.launch import check_new_budget

        ceiling = parse_budget(budget)

        async def resume(tx: Transaction, root: TaskRow) -> Notice:
            await check_new_budget(tx, self._settings, root, ceiling)
            return await control.resume(tx, root, key, self._actor(by, reason), ceiling)

        await self._act(run, resume)

    async def cancel(
        self, run: str, key: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> None:
        await self._act(run, lambda tx, root: control.cancel(tx, root, key, self._actor(by, reason)))

    async def fail(self, run: str, key: str, *, reason: str | None = None, by: str | None = None) -> None:
        """Marks a task as wrong, so that the next rerun does it afresh."""
        await self._act(run, lambda tx, root: control.mark_wrong(tx, root, key, self._actor(by, reason)))

    async def decide(
        self, review_id: str, decision: str, *, output: object = None, reason: str | None = None, by: str | None = None
    ) -> None:
        """`output` is the edit for `approve`, or the call's result for `happened`. The first decision wins."""
        run_id, request_id = (await self.review(review_id)).run_id, uuid.uuid4().hex
        who = self._actor(by).by
        try:
            given = reviews.Decision(
                review_id=review_id, decision=decision, by=who, reason=reason, output=to_json(output)
            )
        except ValidationError as error:
            raise RetinueError(f"The decision is not valid: {field_errors(error)}") from None
        await self._act(run_id, lambda tx, _: reviews.decide(tx, run_id, given, self._channel, request_id))

    async def _act(self, run: str, act: Callable[[Transaction, TaskRow], Awaitable[Notice | None]]) -> None:
        run_id, store = (await self._run(run))["run_id"], await self._store()

        async def locked(tx: Transaction) -> Notice | None:
            return await act(tx, await tx.task((await tx.fetch("runs.get", run_id))[0]["root_id"]))

        if notice := await store.transact(run_id, locked):
            from temporalio.service import RPCError

            from retinue.worker.notices import deliver

            with suppress(RetinueError, RPCError):  # it stays in the outbox, and a worker sends it
                await deliver(await self.temporal(), store, run_id, notice)
