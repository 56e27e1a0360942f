"""Builds the steps of a team file, and checks their expressions and their dependencies."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from retinue.definitions.documents import Document, KeyPath
from retinue.definitions.expressions import Expression, parse
from retinue.definitions.team_format import StepEntry
from retinue.definitions.wait_steps import as_waiting_step, check_wait_keys
from retinue.types.errors import suggest
from retinue.types.options import ReviewPolicy
from retinue.types.specs import MAX_NESTING, StepSpec
from retinue.types.values import Json

RUN_NAMES = ("input", "steps", "tasks", "run")
"""The variables that the expressions of every step, and of the team's output, may use."""
_ITEM_NAMES = ("item", "index")
_LOOP_NAMES = ("round", "last")
_REVIEW_NAMES = ("output", "input", "confidence")
_RUN_KEYS = ("id", "started_at", "previous", "labels")

MAX_LOOP_STEPS = 2000
"""A loop's rounds times its steps. They are all in one workflow's history."""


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


@dataclass(frozen=True)
class _Level:
    """A list of steps, the team's own or a group's, with what their expressions may use."""

    ids: Sequence[str] = ()
    outer_ids: Sequence[str] = ()
    """The steps beside the groups that it is in."""
    names: Collection[str] = RUN_NAMES
    loop_ids: Sequence[str] = ()
    """The steps of the nearest loop around it, which `last` has."""
    depth: int = 0

    def with_item(self) -> "_Level":
        return replace(self, names={*self.names, *_ITEM_NAMES})

    def inside(self, group: StepEntry) -> "_Level":
        ids = [step.id for step in group.steps or ()]
        level = replace(self, ids=ids, outer_ids=[*self.outer_ids, *self.ids], depth=self.depth + 1)
        return replace(level, names={*level.names, *_LOOP_NAMES}, loop_ids=ids) if group.repeat else level

    def mentions(self, document: Document, at: KeyPath, template: Json, above: Sequence[str]) -> set[str]:
        """The steps that a template needs. If it uses `steps` as a whole, those `above` it."""
        found = mentioned_steps(document, at, template, self.names, [*self.ids, *self.outer_ids], self.loop_ids)
        return {*filter(None, found), *(above if None in found else ())}


def explicit_steps(document: Document, entries: Sequence[StepEntry]) -> list[StepSpec]:
    """Returns the steps that the file lists under `steps`, after checking them, and that they form no cycle."""
    places: list[KeyPath] = [("steps", index) for index in range(len(entries))]
    return _steps(document, places, entries, _Level(ids=[entry.id for entry in entries]))


def entries_of(entries: Sequence[StepEntry], at: KeyPath = ()) -> Iterator[tuple[KeyPath, StepEntry]]:
    """Yields the steps that are no groups, at any depth, each with its place in the file."""
    for index, entry in enumerate(entries):
        place = (*at, "steps", index)
        yield from entries_of(entry.steps, place) if entry.steps else [(place, entry)]


def _steps(document: Document, places: list[KeyPath], entries: Sequence[StepEntry], level: _Level) -> list[StepSpec]:
    steps = [_step(document, places[index], entry, level, level.ids[:index]) for index, entry in enumerate(entries)]
    try:
        TopologicalSorter({step.id: step.needs for step in steps}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        fix = "For the round before, write `last.ID`" if level.loop_ids else "Remove a mention or an `after`"
        raise document.error(
            places[level.ids.index(cycle[0])],
            f"the steps form a cycle, each waiting for the next: {' -> '.join(cycle)}. {fix}",
        ) from None
    return steps


def _step(document: Document, at: KeyPath, entry: StepEntry, level: _Level, above: Sequence[str]) -> StepSpec:
    if entry.id in above:
        raise document.error((*at, "id"), f"two steps have the id '{entry.id}'. Rename one")
    places: list[KeyPath] = [(*at, "steps", index) for index in range(len(entry.steps or ()))]
    if not entry.steps and (entry.repeat or (entry.team and entry.review)):
        entry, places = _as_group(entry), [at]
    known = [*level.ids, *level.outer_ids]
    for position, name in enumerate(entry.after):
        if name not in known:
            raise document.error((*at, "after", position), f"unknown step '{name}'.{suggest(name, known)}")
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

    needs, for_item = set(entry.after), level.with_item() if fans_out else level
    for field in ("when", "for_each", "key", "prompt", "input", "attach", "wait", "deadline", "otherwise", "sleep"):
        seen_from = level if field in ("when", "for_each") else for_item
        needs |= seen_from.mentions(document, (*at, field), getattr(entry, field), above)
    body: dict[str, Json] = {}
    if entry.steps:
        body, from_outside = _body(document, at, places, entry, for_item.inside(entry))
        needs |= from_outside

    given: Json
    if entry.prompt is not None:
        given = entry.prompt
    elif "input" in entry.model_fields_set:
        given = entry.input
    elif entry.steps:
        given = "${{ item }}" if fans_out else None
    else:
        given = "${{ item }}" if "item" in for_item.names else "${{ input }}"
    step_spec = StepSpec(
        id=entry.id,
        agent=entry.id if entry.steps else entry.agent or entry.tool or entry.team or "",
        tool=entry.tool is not None,
        team=entry.team is not None,
        needs=[step for step in level.ids if step in needs],
        outer_needs=sorted(needs.difference(level.ids)),
        when=entry.when,
        for_each=entry.for_each,
        key=entry.key,
        input=given,
        attach=entry.attach,
        as_text=entry.prompt is not None,
        on_failure=entry.on_failure,
        review=entry.review,
        **body,
    )
    return as_waiting_step(step_spec, entry)


def _as_group(entry: StepEntry) -> StepEntry:
    """Only a group can repeat, or have a team's output reviewed. So such a step becomes a group of one."""
    outer = {"for_each", "key", "when", "after", "on_failure", "repeat" if entry.repeat else "review"}
    given = entry.model_fields_set
    inner = StepEntry.model_construct(**{name: getattr(entry, name) for name in given - outer})
    return StepEntry.model_construct(id=entry.id, steps=[inner], **{name: getattr(entry, name) for name in outer})


def _body(
    document: Document, at: KeyPath, places: list[KeyPath], group: StepEntry, level: _Level
) -> tuple[dict[str, Json], set[str]]:
    """The fields of `StepSpec` that only a group has, and the steps outside it that it needs."""
    if level.depth > MAX_NESTING:
        raise document.error(at, f"groups may be nested {MAX_NESTING} deep. Move some steps out of them")
    steps = _steps(document, places, group.steps or (), level)
    output = output_template(level.ids[-1]) if group.output is None else group.output
    mentioned = level.mentions(document, (*at, "output"), output, level.ids)
    if repeat := group.repeat:
        if repeat.max * len(steps) > MAX_LOOP_STEPS:
            most = f"With {len(steps)} steps, `max` can be {MAX_LOOP_STEPS // len(steps):,}"
            raise document.error((*at, "repeat", "max"), f"a loop may take {MAX_LOOP_STEPS:,} steps in all. {most}")
        if repeat.until is not None:
            _check_condition(document, (*at, "repeat", "until"), repeat.until)
            mentioned |= level.mentions(document, (*at, "repeat", "until"), repeat.until, level.ids)
    own = [step for step in level.ids if step in mentioned]
    from_outside = mentioned.difference(own).union(*(step.outer_needs for step in steps))
    return {"steps": steps, "repeat": repeat, "output": output, "output_needs": own}, from_outside


def check_review(document: Document, at: KeyPath, review: ReviewPolicy | None) -> None:
    """Checks the `when` expression of a review, if it has one."""
    if review and review.when is not None:
        _check_condition(document, (*at, "when"), review.when)
        mentioned_steps(document, (*at, "when"), review.when, _REVIEW_NAMES, ())


def mentioned_steps(
    document: Document,
    at: KeyPath,
    template: Json,
    names: Collection[str],
    ids: Collection[str],
    loop_ids: Collection[str] = (),
) -> set[str | None]:
    """Checks that a template uses only the variables `names` and the steps `ids`, and returns the steps it uses.

    None in the result means that it uses `steps` or `tasks` as a whole.
    """
    steps = set()
    for place, expression in _expressions(document, at, template):
        for name, key in expression.mentions:
            if name not in names:
                hint = suggest(name, names)
                if name in _ITEM_NAMES and "steps" in names:
                    hint = " It exists only in a step with `for_each`, and not in its `when` or `for_each`."
                elif name in _LOOP_NAMES and "steps" in names and name not in ids:
                    hint = " It exists only within a step with `repeat`."
                elif name in ids:
                    hint = f" Did you mean 'steps.{name}'?"
                raise document.error(place, f"unknown name '{name}' in `${{{{ {expression.source} }}}}`.{hint}")
            if name == "run" and key is not None and key not in _RUN_KEYS:
                raise document.error(place, f"`run` has no '{key}'.{suggest(key, _RUN_KEYS)}")
            if name == "last" and key is not None and key not in loop_ids:
                raise document.error(
                    place, f"`last` has only the loop's steps, and no '{key}'.{suggest(key, loop_ids)}"
                )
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
        example = "all of it inside ${{ }}, like ${{ input.count > 1 }}"
        raise document.error(at, f"`{at[-1]}` takes one expression, {example}")


def _is_single_expression(document: Document, at: KeyPath, template: Json) -> bool:
    parts = parse(template, where=document.where(at)) if isinstance(template, str) else ()
    return len(parts) == 1 and isinstance(parts[0], Expression)
