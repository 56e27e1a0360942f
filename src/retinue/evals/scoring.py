"""The scorers that need no task: equality and expressions. They give the same at any time, so a report applies them."""

from collections.abc import Iterator, Mapping
from typing import Self

from retinue.definitions.expressions import render, variables
from retinue.types.attachments import split_attachments
from retinue.types.errors import RetinueError
from retinue.types.evals import Case, EvalPlan, Scorer, same_value
from retinue.types.values import Json, as_text

PASS_MARK = 0.5
"""An output passes if no scorer gives it less."""
CHECK_NAMES = ("input", "output", "expected", "avoid", "baseline")

_MISSING: Json = object()


class CaseValues(dict[str, Json]):
    """The values of one case by their `CHECK_NAMES`. What the case does not have is left out."""

    @staticmethod
    def needed(case: Case, plan: EvalPlan) -> Iterator[str | None]:
        """The snapshots that the eval's scorers need. An input may be large, so it is left out where none uses it."""
        yield from (case.expected, *case.avoid, case.recorded_output)
        if any(scorer.is_task or (scorer.kind == "check" and "input" in scorer.text) for scorer in plan.scorers):
            yield case.input

    @classmethod
    def of(cls, case: Case, values: Mapping[str | None, Json]) -> Self:
        """`values` are snapshots by digest."""
        names = {"expected": case.expected, "baseline": case.recorded_output}
        found = cls({name: values[digest] for name, digest in names.items() if digest in values})
        found["input"] = split_attachments(values.get(case.input))[0]
        if case.avoid:
            found["avoid"] = [values.get(name) for name in case.avoid]
        return found

    def scope(self, output: Json) -> dict[str, Json]:
        """What an expression or a function is given."""
        return {"expected": None, "baseline": None, "avoid": [], **self, "output": output}

    def for_judge(self, output: Json) -> dict[str, Json]:
        """A judge is not shown the baseline, which would tell it which output is the old one."""
        return {name: value for name, value in self.items() if name != "baseline"} | {"output": output}


def applies(scorer: Scorer, case: CaseValues) -> bool:
    """Whether the scorer can say anything of an output for that case."""
    if scorer.kind == "check":
        return variables(scorer.text) - {"output"} <= case.keys()
    if scorer.kind == "field" and "expected" in case:
        return _field(case["expected"], scorer.text) is not _MISSING
    if scorer.kind == "field":
        return any(_field(value, scorer.text) is not _MISSING for value in case.get("avoid", ()))
    return scorer.is_task or "expected" in case or "avoid" in case


def score(scorer: Scorer, plan: EvalPlan, case: CaseValues, output: Json) -> float:
    """The score from a scorer that applies and is no task. Raises `RetinueError` if its expression fails."""
    if scorer.kind == "check":
        value = render(scorer.text, case.scope(output), where="--check")
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise RetinueError(f"--check gave {as_text(value)[:60]!r}. It must give true, false, or 0 to 1.")
        return float(value)
    if "expected" in case:
        return float(same_value(_field(output, scorer.text), _field(case["expected"], scorer.text)))
    return float(not any(agree(plan, output, wrong) for wrong in case["avoid"]))


def agree(plan: EvalPlan, a: Json, b: Json) -> bool:
    """Whether two outputs are equal: in the fields that the eval names, or else as a whole."""
    paths = [scorer.text for scorer in plan.scorers if scorer.kind == "field"] or [""]
    return all(same_value(_field(a, path), _field(b, path)) for path in paths)


def _field(value: Json, path: str) -> Json:
    for name in path.split(".") if path else ():
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            value = value.get(name, _MISSING) if isinstance(value, dict) else _MISSING
    return value
