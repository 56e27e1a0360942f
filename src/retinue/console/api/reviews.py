"""The review inbox."""

from fastapi import APIRouter

from retinue.client import Client
from retinue.console.access import Record, Reviewer, Shown
from retinue.console.api import Body, Limit, Offset
from retinue.console.edits import unmasked
from retinue.inspection.views import ReviewView
from retinue.types.values import Json

router = APIRouter(prefix="/api/reviews", tags=["reviews"])


class Decision(Body):
    decision: str
    """One of the review's `decisions`."""
    reason: str | None = None
    """For `revise`, the feedback that the subagent gets."""
    output: Json = None
    """The edit for `approve`, or the call's result for `happened`. Masked values left as they were keep their text."""


class EditableReview(ReviewView):
    edit_schema: Json
    """The JSON Schema that an edit must fit, if there is one."""


async def _subject(client: Client, review: str) -> Json:
    store = await client._store()
    return await store.snapshot_value((await store.one("reviews.get", review))["subject"]) or {}


@router.get("")
async def list_reviews(
    client: Record, shown: Shown, run: str | None = None, decided: bool = False, limit: Limit = 100, offset: Offset = 0
) -> list[ReviewView]:
    """The open ones, oldest first. With `decided`, the closed ones too."""
    return await client.reviews(run, decided=decided, limit=limit, offset=offset, **shown)


@router.get("/{review}")
async def get_review(review: str, client: Record, shown: Shown) -> EditableReview:
    view = await client.review(review, **shown)
    return EditableReview(**dict(view), edit_schema=(await _subject(client, review)).get("schema"))


@router.post("/{review}/decision")
async def decide(review: str, given: Decision, client: Record, holder: Reviewer) -> ReviewView:
    """The first decision wins, and is recorded under the token's name. A later one gets 409."""
    output = given.output
    if output is not None and (await client.review(review)).kind != "unknown_effect":
        output = unmasked(output, (await _subject(client, review)).get("proposal"), (await client._store()).masker)
    await client.decide(review, given.decision, output=output, reason=given.reason, by=holder.name)
    return await client.review(review)
