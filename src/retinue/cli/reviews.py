"""The commands `reviews`, `approve`, `reject` and `decide`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from retinue.cli.common import (
    AsJson,
    By,
    Reason,
    Reveal,
    WantedLabels,
    open_client,
    read_label_filter,
    read_value,
    user_error,
)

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
