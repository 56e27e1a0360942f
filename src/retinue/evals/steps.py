"""An eval's team: a loop with one round for each page of cases, which runs their trials and then their scorers.

The workflow runs it like any team file. Only the requests come from here, and not from expressions.
"""

from itertools import product
from string import ascii_lowercase

from retinue.evals.results import read_page, read_results
from retinue.evals.scoring import CaseValues
from retinue.evals.totals import Totals
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.store import Reader
from retinue.types.evals import SCORE_STEP, TRIAL_STEP, Case, EvalPlan
from retinue.types.messages import UNKNOWN_SIZE, EvaluatedStep, EvaluateStep, StepResult, StoredInput, TaskRequest
from retinue.types.trials import Trial
from retinue.types.values import Json, fingerprint

MAX_CANDIDATES = len(ascii_lowercase)
"""Each has a letter in the keys of its tasks."""


async def eval_step(reader: Reader, run: RunConfig, request: EvaluateStep) -> EvaluatedStep:
    """Gives the tasks of one step for one page, or with no step whether another page follows, and the output."""
    plan = run.evaluation
    assert plan
    if request.step is None:
        if request.round < len(plan.pages):
            return EvaluatedStep(repeats=True)
        return EvaluatedStep(output=await _output(reader, run.root.task_id, plan))
    cases = await read_page(reader, plan, request.round - 1)
    if request.step == TRIAL_STEP:
        requests = await _trials(reader, plan, cases)
    else:
        results = request.results[TRIAL_STEP]
        assert isinstance(results, list)
        requests = await _scorings(reader, plan, cases, results)
    return EvaluatedStep(requests=requests, items=[None] * len(requests))


async def _trials(reader: Reader, plan: EvalPlan, cases: dict[int, Case]) -> list[TaskRequest]:
    """The inputs stay in Postgres until their tasks are created."""
    sizes = {row.digest: row.size for row in await queries.snapshots.sizes(reader, [c.input for c in cases.values()])}
    requests = []
    for (number, case), candidate, repeat in product(cases.items(), range(len(plan.candidates)), range(plan.repeat)):
        given = case.model_dump(include={"recording", "source", "files", "run", "previous"})
        request = TaskRequest(
            key=f"{TRIAL_STEP}.{number}.{ascii_lowercase[candidate]}{repeat + 1 if plan.repeat > 1 else ''}",
            agent=plan.agent or plan.team,
            kind="subagent" if plan.agent else "team",
            step=TRIAL_STEP,
            size=1 if plan.agent else UNKNOWN_SIZE,
            trial=Trial(case=number, candidate=candidate, repeat=repeat, **given),
        )
        request.stored_input = StoredInput(snapshot=case.input, size=sizes[case.input], request_digest=request.digest())
        requests.append(request)
    return requests


async def _scorings(
    reader: Reader, plan: EvalPlan, cases: dict[int, Case], results: list[StepResult]
) -> list[TaskRequest]:
    """Equal outputs for one case are scored once. So a judge is paid once for them, and cannot tell them apart."""
    each, requests = len(plan.candidates) * plan.repeat, []
    values = await reader.snapshot_values(name for case in cases.values() for name in CaseValues.needed(case, plan))
    for place, (number, case) in enumerate(cases.items()):
        known = CaseValues.of(case, values)
        outputs = [one.output for one in results[place * each : (place + 1) * each] if one.status == "succeeded"]
        outputs += [known["baseline"]] if plan.compares_with_record and "baseline" in known else []
        distinct = {fingerprint(output): output for output in outputs}
        for (index, scorer), (count, name) in product(enumerate(plan.scorers), enumerate(distinct, 1)):
            if scorer.is_task:
                given = known.for_judge(distinct[name]) if scorer.kind == "judge" else known.scope(distinct[name])
                trial = Trial(case=number, scorer=index, scored=name)
                key = f"{SCORE_STEP}.{number}.{scorer.name}.{count}"
                requests.append(TaskRequest(key=key, agent=scorer.name, input=given, step=SCORE_STEP, trial=trial))
    return requests


async def _output(reader: Reader, root_id: str, plan: EvalPlan) -> Json:
    """The main figures, so that they are sealed with the run."""
    totals = Totals(plan)
    async for result in read_results(reader, root_id, plan):
        totals.add(result)
    candidates = [
        {"name": side.name, **{name: side.outcomes[name] for name in ("passed", "failed", "diverged")}}
        | {"score": side.score}
        for side in totals.candidates
    ]
    return {"cases": plan.cases, "candidates": candidates}
