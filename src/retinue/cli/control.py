"""The commands `pause`, `resume`, `cancel`, `tell` and `fail`."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from retinue.cli.bulk import Verb, act_on_many, check_one_run
from retinue.cli.common import (
    BudgetText,
    By,
    Confirmed,
    DryRun,
    Key,
    Reason,
    RunName,
    RunOrFilters,
    open_client,
    read_text,
    user_error,
)
from retinue.cli.filters import NO_RUN_FILTERS, RunFilterFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SteerFlags:
    """The flags that `pause`, `resume` and `cancel` share."""

    reason: Reason = None
    by: By = None
    filters: RunFilterFlags = NO_RUN_FILTERS
    dry_run: DryRun = False
    yes: Confirmed = False


_NO_STEER_FLAGS = SteerFlags()


async def pause(run: RunOrFilters = None, key: Key = None, /, *, flags: SteerFlags = _NO_STEER_FLAGS) -> int:
    """Hold a run, a task, or all the runs that filters choose, before the next call."""
    named = shlex.join(filter(None, [run, key]))
    return await _steer(
        "pause", run, key, flags, f"Paused. Calls in flight finish first. Go on with `retinue resume {named}`."
    )


async def resume(
    run: RunOrFilters = None, key: Key = None, /, *, budget: BudgetText = None, flags: SteerFlags = _NO_STEER_FLAGS
) -> int:
    """Let paused runs or a paused task go on, perhaps with a higher budget."""
    from retinue.client.options import parse_budget

    parse_budget(budget)  # a mistake is then reported once, and not for each run
    return await _steer("resume", run, key, flags, "", budget=budget)


async def cancel(run: RunOrFilters = None, key: Key = None, /, *, flags: SteerFlags = _NO_STEER_FLAGS) -> int:
    """End a run, a task, or all the runs that filters choose, and stop their subagents."""
    return await _steer("cancel", run, key, flags, "Cancelled.")


async def _steer(verb: Verb, run: str | None, key: str | None, flags: SteerFlags, done: str, **more: object) -> int:
    async with open_client() as client:
        act = partial(getattr(client, verb), reason=flags.reason, by=flags.by, **more)
        if run is None:
            outcome = await act_on_many(client, verb, flags.filters, act, dry_run=flags.dry_run, yes=flags.yes)
            for run_id in outcome.run_ids:
                print(run_id)
            return outcome.status
        check_one_run(verb, run, flags.filters)
        if flags.dry_run:
            raise user_error("--dry-run lists the runs that filters choose, so it does not go with one run.")
        _say(await act(run, key) or done)
    return 0


async def tell(
    run: RunName,
    key: Annotated[str, Parameter(help="A task's key.")],
    text: Annotated[str, Parameter(help="The hint, or @FILE.", allow_leading_hyphen=True)],
    /,
    *,
    by: By = None,
) -> None:
    """Give a working agent a hint. It gets it with its next model call."""
    async with open_client() as client:
        await client.tell(run, key, read_text(text), by=by)
    _say(f"Told. `retinue show {shlex.join([run, key])}` says whether the hint has reached the model.")


async def fail(
    run: RunName, key: Annotated[str, Parameter(help="A task's key.")], /, *, reason: Reason = None, by: By = None
) -> None:
    """Mark a task as wrong, so that a rerun does it afresh."""
    async with open_client() as client:
        await client.fail(run, key, reason=reason, by=by)
    _say(f"Marked as wrong. `retinue rerun {shlex.quote(run)}` does it afresh.")


def _say(text: str) -> None:
    from retinue.cli.output import print_stderr

    print_stderr(text)
