"""A moderation team whose posts are numbers. The right verdict is known for each."""

import asyncio

from lab import until

from retinue.testing import Answer

OLD, NEW, OTHER = "openai-chat:scripted", "openai-chat:gpt-4o", "openai-chat:gpt-4o-mini"

TEAM = """
concurrency: 20
agents:
  - name: classifier
    instructions: Moderate.
    output: {type: object, required: [verdict], properties: {verdict: {enum: [allow, remove]}}}
    review: REVIEW
steps:
  - {id: classify, agent: classifier, for_each: "${{ input }}", prompt: "post ${{ item }}", on_failure: continue}
"""


def moderation(lab, review="{below: 0.7}"):
    return lab.team(TEAM.replace("REVIEW", review))


def verdict(number, *, wrong=False):
    return {"verdict": "remove" if (number % 3 == 0) != wrong else "allow"}


def number_in(text):
    return int(text.split()[1])


def classifier(**wrong_on):
    """A script. `wrong_on` has the posts that each model gets wrong, and `doubted` those that the old one doubts."""

    def script(ask):
        name = {OLD: "old", NEW: "new", OTHER: "other"}[f"openai-chat:{ask.model}"]
        number = number_in(ask.prompt)
        is_doubted = name == "old" and number in wrong_on.get("doubted", ())
        return Answer(verdict(number, wrong=number in wrong_on.get(name, ())), confidence=0.4 if is_doubted else 0.9)

    return script


def review_all(lab, run, count, rejected=()):
    """A reviewer who knows the right verdicts approves them, and corrects or rejects the others."""

    async def decide(review):
        number = int(review.task_key.split(".")[1])
        edit = {} if review.proposal == verdict(number) else {"output": verdict(number)}
        decision, edit = ("reject", {}) if number in rejected else ("approve", edit)
        await lab.client.decide(review.review_id, decision, **edit)

    async def decide_all():
        await asyncio.gather(*map(decide, await lab.client.reviews(run, limit=1000)))

    until(lambda: len(lab.do.reviews(run, limit=1000)) >= count)
    lab.call(decide_all())
    return lab.wait(run)


def evaluate(lab, team, **options):
    """Runs an eval to its end, and gives its report."""
    run = lab.wait(lab.do.start_eval(team, **options))
    assert run.status == "succeeded", run.error
    return lab.do.eval_report(run.run_id)


def counts(side):
    names = ("passed", "failed", "diverged", "same", "changed", "unscored", "unfinished")
    return {name: count for name in names if (count := getattr(side, name))}
