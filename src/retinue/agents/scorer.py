"""Runs a scorer of an eval that is a user's Python function, or an evaluator of pydantic-evals."""

import inspect
import runpy
from collections.abc import Mapping
from functools import lru_cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

from retinue.agents.runner import Output, Runner
from retinue.journal.context import TaskContext
from retinue.tools.functions import run_function
from retinue.tools.threads import in_thread
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import Json, digest

_PARAMETERS = ("input", "output", "expected", "avoid", "baseline")


def scorer_code(root: Path, target: str) -> str:
    """A digest of the file that `FILE:NAME` names. It must be in the project, where every worker has it."""
    file, _, name = target.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise RetinueError(f"{target[:100]!r} names no scorer. Write it like evals/scorers.py:is_polite")
    path = (root / file).resolve()
    if not (path.is_relative_to(root.resolve()) and path.is_file()):
        raise RetinueError(f"The project has no file {file}. A scorer's path starts at the project.")
    return digest(path.read_bytes())


@lru_cache(maxsize=64)
def load_scorer(root: Path, target: str, code: str) -> Any:
    """The function or the evaluator that `FILE:NAME` names. It is read anew for each `code`, with no restart."""
    file, _, name = target.rpartition(":")
    if scorer_code(root, target) != code:
        raise RetinueError(f"{file} is not as it was when the eval began. Start a new one.")
    try:
        defined = runpy.run_path(str(root / file), run_name="retinue_scorers")
    except (Exception, SystemExit) as error:
        raise RetinueError(f"{file} did not load: {type(error).__name__}: {error}") from None
    if name not in defined:
        raise RetinueError(f"{file} has no {name!r}.{suggest(name, (one for one in defined if one[0] != '_'))}")
    scorer = defined[name]
    if not hasattr(scorer, "evaluate_async"):
        if not callable(scorer) or inspect.signature(scorer).parameters.keys() - set(_PARAMETERS):
            raise RetinueError(f"{target} must be a function whose parameters are among {', '.join(_PARAMETERS)}.")
    elif isinstance(scorer, type):
        raise RetinueError(f"{target} is a class. Name an instance of it.")
    return scorer


class ScorerRunner(Runner):
    """Its output is a score from 0 to 1, or null where the scorer does not apply."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """The input has the values of `_PARAMETERS`."""
        target, code = context.definition.description, context.definition.code
        scorer = await in_thread(lambda: load_scorer(self.resources.settings.root, target, code))
        if hasattr(scorer, "evaluate_async"):
            given = await scorer.evaluate_async(_evaluator_context(context.task.key, input))
        else:
            arguments = {name: input[name] for name in inspect.signature(scorer).parameters}
            given = await run_function(partial(scorer, **arguments), inspect.iscoroutinefunction(scorer))
        return Output(*_read_score(given, target))


def _evaluator_context(name: str, values: dict[str, Json]) -> Any:
    from pydantic_evals.evaluators import EvaluatorContext
    from pydantic_evals.otel import SpanTreeRecordingError

    return EvaluatorContext(
        name=name,
        inputs=values["input"],
        metadata={"avoid": values["avoid"], "baseline": values["baseline"]},
        expected_output=values["expected"],
        output=values["output"],
        duration=0,
        _span_tree=SpanTreeRecordingError("Retinue gives an evaluator no spans."),
        attributes={},
        metrics={},
    )


def _read_score(given: Any, target: str) -> tuple[float | None, str | None]:
    """The score and its reason. Of several scores the lowest counts."""
    if isinstance(given, Mapping):
        scores = [_read_score(one, target) for one in given.values()]
        return min((one for one in scores if one[0] is not None), key=lambda one: one[0] or 0, default=(None, None))
    value, reason = given, None
    if isinstance(given, tuple) and len(given) == 2:
        value, reason = given
    elif hasattr(given, "value") and hasattr(given, "reason"):
        value, reason = given.value, given.reason
    value = value.item() if hasattr(value, "item") else value  # numpy's
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise RetinueError(f"{target} gave {repr(value)[:60]}. A score is True, False, a number from 0 to 1, or None.")
    return None if value is None else float(value), None if reason is None else str(reason)
