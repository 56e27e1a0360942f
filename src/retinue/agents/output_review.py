"""Runs a subagent, and has a person review its output where its `review` option says so."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, takewhile

from retinue.agents.replayed_review import ReplayedReviews
from retinue.agents.runner import Output, Runner
from retinue.definitions.expressions import holds
from retinue.definitions.project import Project
from retinue.definitions.signatures import BadInput, parse
from retinue.journal.context import TaskContext
from retinue.journal.errors import Rejected
from retinue.storage.change import check_size
from retinue.storage.reviews import Question
from retinue.storage.rows import ReviewRow
from retinue.tools.functions import journal_direct_calls
from retinue.types.options import SAMPLE_QUESTION
from retinue.types.specs import MODEL_KINDS, SubagentSpec
from retinue.types.values import Json, encode


def _review_key(number: int) -> str:
    """The key of a task's first, second or later review of its output, counted from 0."""
    return f"output.{number}"


def output_reviews(by_key: Mapping[str, ReviewRow]) -> list[ReviewRow]:
    """Those of a task's reviews that are of its output, oldest first."""
    return [by_key[key] for key in takewhile(by_key.__contains__, map(_review_key, count()))]


async def run_with_review(runner: Runner, context: TaskContext, input: Json) -> Output:
    """Gives the output that a reviewer has approved, or else runs the subagent with the reviewers' feedback."""
    if context.attached and context.definition.kind not in MODEL_KINDS:
        raise BadInput(f"{context.definition.name} is a command, which takes no `attach`. Pass it a path.")
    reviews, edit_problem = runner.calls.reviews, None
    rounds = output_reviews(reviews.recorded)
    for key in (review.position for review in rounds):
        answer = await reviews.answer(key) or await reviews.ask(
            Question(position=key, kind="output", question="", proposal=None)  # it is open already
        )
        if answer["decision"] == "reject":
            raise Rejected.from_answer("Its output", answer)
        edited = answer["edited"]
        edit_problem = _type_problem(runner.resources.project, context.definition, answer["output"]) if edited else None
        if answer["decision"] == "revise":
            context = replace(context, feedback=(*context.feedback, answer["reason"]))
        elif not edit_problem:
            shown = await reviews.subject(key)  # what the reviewer saw, not what the subagent would say now
            value = answer["output"] if edited else shown["proposal"]
            return Output(value, shown["reasoning"], shown["confidence"], answer, shown.get("files"))

    playback = runner.calls.playback
    replayed = await ReplayedReviews.read(runner.calls.models.store, playback) if playback else None
    context = replace(context, feedback=replayed.feedback) if replayed else context
    journal_direct_calls(runner.calls)
    output = await runner.run(context, input)
    check_size(encode(output.value))
    if (files := runner.calls.files) and files.changes and not context.run.sandbox_only:
        output = replace(output, files=await files.version())
    if playback and replayed:
        text = _question_text(context, input, output, None) if playback.is_replay else None
        return replayed.decide(output, None if text == SAMPLE_QUESTION else text)
    if (text := _question_text(context, input, output, edit_problem)) is not None:
        await reviews.ask(_question(_review_key(len(rounds)), text, context.definition, input, output))
    return output


def _type_problem(project: Project, spec: SubagentSpec, edit: Json) -> str | None:
    """What a Python type refuses though its JSON Schema let it through, such as 31 February as a date."""
    if spec.kind in ("function", "agent"):
        try:
            parse(project.subagent(spec.name)._output_type, edit, "The last edit")
        except BadInput as error:
            return str(error)
    return None


def _question_text(context: TaskContext, input: Json, output: Output, edit_problem: str | None) -> str | None:
    """What to ask the reviewer, or None if this output needs no review."""
    spec = context.definition
    if spec.review is None:
        return None
    if spec.kind == "review":
        return str(input["question"])
    if edit_problem:
        return f"Is this right? {edit_problem}"
    if context.feedback:
        return "Is the revised output right?"
    if question := policy_question(spec, input, output):
        return question
    return SAMPLE_QUESTION if spec.review.samples(context.run.lineage, context.task.identity) else None


def policy_question(spec: SubagentSpec, input: Json, output: Output) -> str | None:
    """What the subagent's `review` option asks about that output, or None if only `sample` could pick it."""
    policy, confidence = spec.review, output.confidence
    assert policy
    if policy.below is not None and (confidence is None or confidence < policy.below):
        return f"Is this right? Its confidence is {'missing' if confidence is None else f'under {policy.below:g}'}."
    scope = {"output": output.value, "input": input, "confidence": confidence}
    if policy.when is not None and holds(policy.when, scope, where=f"The review of {spec.name}"):
        return policy.question()
    return policy.question() if policy.is_always else None


def _question(key: str, text: str, spec: SubagentSpec, input: Json, output: Output) -> Question:
    assert spec.review
    text_only = spec.kind == "declared" and spec.output is None
    return Question(
        position=key,
        kind="output",
        question=text,
        proposal=output.value,
        reasoning=output.reasoning,
        confidence=output.confidence,
        schema=input["schema"] if spec.kind == "review" else {"type": "string"} if text_only else spec.output,
        revisable=spec.kind in MODEL_KINDS,
        deadline=spec.review.deadline,
        otherwise="approve" if text == SAMPLE_QUESTION else spec.review.otherwise,
        files=output.files,
    )
