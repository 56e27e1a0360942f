"""The client's method behind `retinue wrap`."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

from retinue.client.control import ControlMethods
from retinue.client.options import BudgetLike, stored_options
from retinue.storage import queries
from retinue.storage.labels import read_labels
from retinue.storage.runs import new_run_id
from retinue.types.errors import Conflict
from retinue.types.options import DEFAULT_MAX_OUTAGE, GatewayOptions
from retinue.types.specs import StepSpec, SubagentSpec, TeamSpec, wrap_queue
from retinue.types.status import OPEN
from retinue.types.values import Json

_DEFAULT_TIMEOUT = 24 * 3600


class WrapMethods(ControlMethods):
    """The part of `Client` that starts wrapped commands."""

    async def wrap(
        self,
        command: Sequence[str],
        *,
        id: str | None = None,
        budget: BudgetLike | None = None,
        approve: Sequence[str] = (),
        read: Sequence[str] = (),
        resume: Literal["splice", "replay"] = "splice",
        timeout: float | None = None,
        stdin_digest: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Gives the id of a command's run, which only `retinue wrap` serves.

        It starts the run, or reruns one that has failed. One that is open only takes a higher budget. The id of
        a run with another command or another `stdin_digest` is refused.
        """
        from retinue.client.launching import start_execution
        from retinue.definitions.project import Project
        from retinue.tasks.launch import Launch, prepare

        run_id = id or new_run_id("wrap")
        given: Json = {"command": list(command), "stdin_sha256": stdin_digest}
        gateway = GatewayOptions(effects=dict.fromkeys(read, "read"), approval=list(approve), resume=resume)
        team, options = (
            _team(list(command), gateway, timeout),
            stored_options({"budget": budget, "labels": labels or {}}),
        )
        store = await self._store()
        if (run := await queries.runs.get(store, run_id)) and not run.forgotten_at:
            before = TeamSpec(**await store.snapshot_value(run.definition))
            if not before.is_wrapped or before.agents["command"].command != list(command):
                what = shlex.join(before.agents["command"].command) if before.is_wrapped else f"team {before.name}"
                raise Conflict(f"The id {run_id} belongs to a run of {store.masker.text(what)}. Choose another id.")
            given = await store.snapshot_value(run.input)
            if stdin_digest and given["stdin_sha256"] not in (None, stdin_digest):
                raise Conflict(f"Run {run_id} had other input on its stdin. Give the same again, or choose another id.")
            kept = read_labels(store.keyring, run.labels)
            has_new_labels = any(kept.get(name, "") != value for name, value in options.labels.items())
            if run.status in OPEN and (before.agents != team.agents or has_new_labels):
                raise Conflict(
                    f"Run {run_id} is open, and keeps the options that it began with. Give the same again, or first "
                    f"run `retinue cancel {shlex.quote(run_id)}`."
                )
            if run.status in OPEN and options.budget and options.budget.is_above(run.budget_tokens, run.budget_usd):
                await self.resume(run_id, budget=budget)
            if run.status in (*OPEN, "succeeded"):
                return run_id
        launch = Launch(run_id=run_id, team=team.name, input=given, options=options, wrapped=team)
        execution = await prepare(store, Project(self._settings.home), self._settings, launch)
        execution.task_queue, execution.starter = wrap_queue(run_id), self._actor(None).fields()
        await start_execution(store, await self.temporal(), self._settings, execution)
        return run_id


def _team(command: list[str], gateway: GatewayOptions, timeout: float | None) -> TeamSpec:
    """A command that fails is not tried again, since its exit status is the user's to see."""
    agent = SubagentSpec(
        name="command",
        kind="gateway",
        command=command,
        gateway=gateway,
        effect="idempotent",
        max_retries=0,
        max_outage=DEFAULT_MAX_OUTAGE,
        timeout=timeout or _DEFAULT_TIMEOUT,
    )
    return TeamSpec(
        name="wrap",
        is_wrapped=True,
        agents={"command": agent},
        members=["command"],
        steps=[StepSpec(id="command", agent="command", input="${{ input }}")],
        output="${{ steps.command }}",
        output_needs=["command"],
    )
