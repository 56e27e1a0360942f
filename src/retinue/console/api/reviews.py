"""The routes that list and decide reviews."""

from fastapi import APIRouter

from retinue.console.access import ApiClient, Reveal, Reviewer
from retinue.console.api import Body, LabelParameters, Limit, Offset
from retinue.inspection.views import ReviewDetail, ReviewView
from retinue.types.values import Json

router = APIRouter(prefix="/api/reviews", tags=["reviews"])


class DecisionBody(Body):
    """A reviewer's answer."""

    decision: str
    """One of the review's `decisions`."""
    reason: str | None = None
    """For `revise`, the feedback that the subagent gets."""
    output: Json = None
    """The edit for `approve`, the call's result for `happened`, or the answer for `answer`. Masked values left as they
    were keep their text."""


@router.get("")
async def list_reviews(
    client: ApiClient,
    reveal: Reveal,
    labels: LabelParameters,
    run: str | None = None,
    decided: bool = False,
    past: bool = False,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[ReviewView]:
    """The open reviews, oldest first. With `decided`, the closed ones too.

    With `past`, only those that were decided, the latest decision first.
    """
    return await client.reviews(run, decided=decided, past=past, labels=labels, limit=limit, offset=offset, **reveal)


@router.get("/{review}")
async def get_review(review: str, client: ApiClient, reveal: Reveal) -> ReviewDetail:
    """One review, with the schema that an edit must fit."""
    return await client.review(review, **reveal)


@router.post("/{review}/decision")
async def decide(review: str, body: DecisionBody, client: ApiClient, user: Reviewer) -> ReviewView:
    """Decides a review under the token's name. The first decision wins, and a later one gets 409."""
    await client.decide(review, body.decision, output=body.output, reason=body.reason, by=user.name, from_masked=True)
    return await client.review(review)
