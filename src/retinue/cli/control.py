"""The commands that decide reviews, and `pause`, `resume`, `cancel`, `tell` and `fail`."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from retinue.cli.bulk import Verb, act_on_many, check_one_run
from retinue.cli.common import (
    AsJson,
    BudgetText,
    By,
    Confirmed,
    DryRun,
    Key,
    Reason,
    Reveal,
    RunName,
    RunOrFilters,
    WantedLabels,
    open_client,
    read_label_filter,
    read_text,
    read_value,
    user_error,
)
from retinue.cli.filters import NO_RUN_FILTERS, RunFilterFlags

if TYPE_CHECKING:
    from retinue.inspection.views import ReviewView

Edit = Annotated[
    str | None,
    Parameter(
        allow_leading_hyphen=True, help="JSON, text or @FILE: the edited output or arguments, or a call's result."
    ),
]
AllOf = Annotated[
    str | None, Parameter(name="--all", help="Every open review of this run. A terminal shows them and asks.")
]
Yes = Annotated[bool, Parameter(help="With --all, do not ask.")]
ReviewIds = Annotated[str, Parameter(help="Review ids.")]


async def reviews(
    run: Annotated[str | None, Parameter(help="Only those of this run.")] = None,
    /,
    *,
    decided: Annotated[bool, Parameter(help="Include those that are closed.")] = False,
    labels: WantedLabels = None,
    reveal: Reveal = False,
    json: AsJson = False,
) -> None:
    """List what waits for a person."""
    from retinue.cli.output import print_json, print_stderr

    async with open_client() as client:
        listed = await client.reviews(run, decided=decided, labels=read_label_filter(labels), reveal=reveal)
    if json:
        print_json(listed)
        return
    for review in listed:
        _print_review(review)
    if not listed:
        print_stderr("No review is waiting.")


def _print_review(review: "ReviewView") -> None:
    from rich.text import Text

    from retinue.cli import output
    from retinue.cli.diffs import print_changes

    output.out.print(
        Text.assemble((review.review_id, "bold"), output.safe(f"  {review.run_id}  {review.task_key}  {review.kind}"))
    )
    decided = review.decision and f"{output.review_outcome(review)}, {output.moment(review.decided_at)}"
    facts = {
        "question": review.question,
        "input": review.input is not None and output.one_line(review.input, 1000),
        "arguments" if review.tool else "proposal": review.kind != "question" and output.readable(review.proposal),
        "takes": output.answer_form(review),
        "sent back": "\n".join(f"by {one.by or 'a reviewer'}: {one.feedback}" for one in review.rounds),
        "earlier": "\n".join(_describe_earlier(review)),
        "reasoning": review.reasoning,
        "confidence": None if review.confidence is None else f"{review.confidence:g}",
        "deadline": review.deadline_at and f"{output.moment(review.deadline_at)}, then {review.otherwise}",
        "decided": decided,
        output.given_label(review): review.output is not None and (output.readable(review.output) or '""'),
        "reason": review.reason,
        "decide": not decided and output.decide_command(review),
    }
    for name, text in facts.items():
        if text:
            print(f"  {name:<11}" + output.safe(text).replace("\n", "\n" + " " * 13))
        if name == "proposal":
            print_changes(review.changes, 2)
    print()


def _describe_earlier(review: "ReviewView") -> Iterator[str]:
    from retinue.cli import output

    for call in review.earlier:
        yield output.earlier_call(call)
        if call.arguments is not None:
            yield f"  with {output.one_line(call.arguments, 1000)}"
        if call.state == "done":
            yield f"  gave {output.one_line(call.result, 300)}"
    if more := review.earlier_count - len(review.earlier):
        yield f"and {more:,} more"
    if review.earlier and review.kind == "tool" and not review.decision:
        yield "`approve` calls the tool. `happened` does not, and takes the first one's result."


async def approve(
    *review: ReviewIds, all: AllOf = None, yes: Yes = False, output: Edit = None, reason: Reason = None, by: By = None
) -> int:
    """Approve reviews."""
    return await _decide(review, all, "approve", output, reason, by, yes=yes)


async def reject(*review: ReviewIds, all: AllOf = None, yes: Yes = False, reason: Reason = None, by: By = None) -> int:
    """Reject reviews."""
    return await _decide(review, all, "reject", None, reason, by, yes=yes)


async def decide(
    review: Annotated[str, Parameter(help="A review's id.")],
    decision: Annotated[
        str, Parameter(help="approve, revise or reject; for a call that may have been made, also happened or retry.")
    ],
    /,
    *,
    output: Edit = None,
    reason: Reason = None,
    by: By = None,
) -> int:
    """Decide one review."""
    return await _decide((review,), None, decision, output, reason, by)


async def _decide(
    names: tuple[str, ...],
    run: str | None,
    decision: str,
    output: str | None,
    reason: str | None,
    by: str | None,
    *,
    yes: bool = False,
) -> int:
    from retinue.cli.output import print_stderr
    from retinue.types.errors import RetinueError

    if bool(names) == bool(run):
        raise user_error("Give either review ids, or --all RUN. `retinue reviews` lists the open ones.")
    if output is not None and len(names) != 1:
        raise user_error("--output edits one review. Give one id.")
    edit, status = None if output is None else read_value(output, "--output"), 0
    async with open_client() as client:
        # To the client, None is no edit. That comes to the same only as the result of an unknown effect.
        if output is not None and edit is None and (await client.review(names[0])).kind != "unknown_effect":
            raise user_error("--output cannot be null. Give a value, leave it out, or reject the review.")
        if run:
            listed = await client.reviews(run)
            if listed and not (yes or _confirmed(listed, decision)):
                print_stderr("Nothing was decided.")
                return 1
            names = tuple(review.review_id for review in listed)
        for name in names:
            try:
                await client.decide(name, decision, output=edit, reason=reason, by=by, from_masked=True)
                print_stderr(f"{name}: {decision}")
            except RetinueError as error:  # go on with the other reviews
                print_stderr(str(error), "red")
                status = 2
    return status


def _confirmed(listed: list["ReviewView"], decision: str) -> bool:
    """Shows the reviews to a person and asks, since more may have opened after they last looked. A script goes on."""
    from retinue.cli.output import confirm, counted

    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        return True
    for review in listed:
        _print_review(review)
    return confirm(f"{decision.capitalize()} {counted(len(listed), 'review')}?")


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
