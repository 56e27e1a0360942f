"""Builds the steps of a team file, and checks their expressions and their dependencies."""

import json
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from retinue.definitions.documents import Document, KeyPath
from retinue.definitions.expressions import Expression, parse
from retinue.definitions.team_format import StepEntry
from retinue.definitions.wait_steps import as_waiting_step, check_wait_keys
from retinue.types.errors import suggest
from retinue.types.options import ReviewPolicy
from retinue.types.specs import StepSpec
from retinue.types.values import Json

RUN_NAMES = ("input", "steps", "tasks", "run")
"""The variables that the expressions of every step, and of the team's output, may use."""
_ITEM_NAMES = (*RUN_NAMES, "item", "index")
_REVIEW_NAMES = ("output", "input", "confidence")
_RUN_KEYS = ("id", "started_at", "previous")


def output_template(step: str) -> str:
    """Returns the template that gives a step's output, whatever characters its id has."""
    return f"${{{{ steps[{json.dumps(step, ensure_ascii=False)}] }}}}"


def sequential_steps(agents: Sequence[str]) -> list[StepSpec]:
    """Returns steps that run the agents in order, each seeing the input and all earlier outputs."""
    steps = []
    for index, agent in enumerate(agents):
        outputs = {earlier: output_template(earlier) for earlier in agents[:index]}
        given = {"input": "${{ input }}", "outputs": outputs} if outputs else "${{ input }}"
        steps.append(StepSpec(id=agent, agent=agent, needs=list(outputs), input=given))
    return steps


def explicit_steps(document: Document, entries: Sequence[StepEntry]) -> list[StepSpec]:
    """Returns the steps that the file lists under `steps`, after checking them, and that they form no cycle."""
    ids = [entry.id for entry in entries]
    steps = [_step(document, index, entry, ids) for index, entry in enumerate(entries)]
    try:
        TopologicalSorter({step.id: step.needs for step in steps}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise document.error(
            ("steps", ids.index(cycle[0])),
            f"the steps form a cycle, each waiting for the next: {' -> '.join(cycle)}. Remove a mention or an `after`",
        ) from None
    return steps


def _step(document: Document, index: int, entry: StepEntry, ids: list[str]) -> StepSpec:
    at: KeyPath = ("steps", index)
    if entry.id in ids[:index]:
        raise document.error((*at, "id"), f"two steps have the id '{entry.id}'. Rename one")
    for position, name in enumerate(entry.after):
        if name not in ids:
            raise document.error((*at, "after", position), f"unknown step '{name}'.{suggest(name, ids)}")
    _check_condition(document, (*at, "when"), entry.when)
    check_review(document, (*at, "review"), entry.review)
    check_wait_keys(document, at, entry)
    fans_out = entry.for_each is not None
    if (
        fans_out
        and not isinstance(entry.for_each, list)
        and not _is_single_expression(document, (*at, "for_each"), entry.for_each)
    ):
        raise document.error((*at, "for_each"), "`for_each` takes a list, or one expression like ${{ input.posts }}")

    needs = set(entry.after)
    for field in ("when", "for_each", "key", "prompt", "input", "attach", "wait", "deadline", "otherwise", "sleep"):
        names = _ITEM_NAMES if fans_out and field not in ("when", "for_each") else RUN_NAMES
        for step in mentioned_steps(document, (*at, field), getattr(entry, field), names, ids):
            needs.update(ids[:index] if step is None else [step])

    if entry.prompt is not None:
        given = entry.prompt
    elif "input" in entry.model_fields_set:
        given = entry.input
    else:
        given = "${{ item }}" if fans_out else "${{ input }}"
    step_spec = StepSpec(
        id=entry.id,
        agent=entry.agent or entry.tool or "",
        tool=entry.tool is not None,
        needs=[step for step in ids if step in needs],
        when=entry.when,
        for_each=entry.for_each,
        key=entry.key,
        input=given,
        attach=entry.attach,
        as_text=entry.prompt is not None,
        on_failure=entry.on_failure,
        review=entry.review,
    )
    return as_waiting_step(step_spec, entry)


def check_review(document: Document, at: KeyPath, review: ReviewPolicy | None) -> None:
    """Checks the `when` expression of a review, if it has one."""
    if review and review.when is not None:
        _check_condition(document, (*at, "when"), review.when)
        mentioned_steps(document, (*at, "when"), review.when, _REVIEW_NAMES, ())


def mentioned_steps(
    document: Document, at: KeyPath, template: Json, names: Collection[str], ids: Collection[str]
) -> set[str | None]:
    """Checks that a template uses only the variables `names` and the steps `ids`, and returns the steps it uses.

    None in the result means that it uses `steps` or `tasks` as a whole.
    """
    steps = set()
    for place, expression in _expressions(document, at, template):
        for name, key in expression.mentions:
            if name not in names:
                hint = suggest(name, names)
                if name in _ITEM_NAMES[-2:] and "steps" in names:
                    hint = " It exists only in the `prompt`, `input`, `attach` and `key` of a step with `for_each`."
                elif name in ids:
                    hint = f" Did you mean 'steps.{name}'?"
                raise document.error(place, f"unknown name '{name}' in `${{{{ {expression.source} }}}}`.{hint}")
            if name == "run" and key is not None and key not in _RUN_KEYS:
                raise document.error(place, f"`run` has no '{key}'.{suggest(key, _RUN_KEYS)}")
            if name in ("steps", "tasks"):
                if key is not None and key not in ids:
                    raise document.error(place, f"unknown step '{key}'.{suggest(key, ids)}")
                steps.add(key)
    return steps


def _expressions(document: Document, at: KeyPath, template: Json) -> Iterator[tuple[KeyPath, Expression]]:
    if isinstance(template, str):
        yield from ((at, part) for part in parse(template, where=document.where(at)) if isinstance(part, Expression))
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from _expressions(document, (*at, key), item)


def _check_condition(document: Document, at: KeyPath, condition: Json) -> None:
    """Refuses a `when` that gives text, as `a > 1` and `${{ a }} > 1` do. Text would always count as true."""
    if not isinstance(condition, bool) and not _is_single_expression(document, at, condition):
        raise document.error(at, "`when` takes one expression, all of it inside ${{ }}, like ${{ input.count > 1 }}")


def _is_single_expression(document: Document, at: KeyPath, template: Json) -> bool:
    parts = parse(template, where=document.where(at)) if isinstance(template, str) else ()
    return len(parts) == 1 and isinstance(parts[0], Expression)
