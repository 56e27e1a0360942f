"""Checks a request for an eval, and chooses its cases. It can then be started, forecast, or saved as a file."""

import os
import random
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from retinue.client.eval_candidates import CandidateMaker
from retinue.client.eval_cases import FILTERS, choose_tasks
from retinue.client.eval_options import CandidateOptions, EvalOptions
from retinue.client.options import parse_budget
from retinue.definitions.project import Project, is_team_path
from retinue.definitions.schemas import schema_errors
from retinue.definitions.signatures import json_schema
from retinue.evals.batches import CaseBatch
from retinue.evals.case_files import CaseEntry, CaseFile, batch_of, is_table, read_case_file
from retinue.evals.recorded_cases import recorded_cases
from retinue.evals.scorer_options import make_scorers
from retinue.evals.steps import MAX_CANDIDATES
from retinue.inspection.filters import ListFilters
from retinue.inspection.views.evals import CandidateForecast, EvalForecast
from retinue.journal.context import RunConfig
from retinue.journal.prices import likely_cost
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.rows import RunRow
from retinue.storage.runs import NewExecution, check_run_id, new_run_id
from retinue.storage.store import Store
from retinue.tasks.launch import check_models
from retinue.tasks.run_files import freeze, source_folder
from retinue.tasks.trust import check_trust
from retinue.types.errors import Conflict, RetinueError
from retinue.types.evals import SCORE_STEP, TRIAL_STEP, Candidate, Case, EvalPlan, Scorer
from retinue.types.messages import RunOptions
from retinue.types.specs import FALLBACK_MARK, StepSpec, SubagentSpec, TeamSpec
from retinue.types.trials import EVAL_PREFIX
from retinue.types.values import Json, decode, encode

MAX_TRIALS, MAX_REPEAT = 100_000, 100
_TRIALS_A_PAGE = 500
_RUNS_A_READ = 10
"""A whole run may have thousands of tasks."""
_GUESSED_OUTPUT_TOKENS = 200


@dataclass(kw_only=True)
class EvalSetup:
    """A checked request. Cases are read a page at a time, and nothing is written before `execution`."""

    store: Store
    maker: CandidateMaker
    options: EvalOptions
    agent: str | None
    candidates: list[Candidate]
    scorers: list[Scorer]
    scoring_agents: dict[str, SubagentSpec]
    task_ids: list[str]
    entries: list[tuple[int, CaseEntry]]
    """The cases are either these, from a file, or `task_ids`."""
    replayed: RunRow | None = None
    """For a replay, the run that is its one case."""

    @classmethod
    async def prepare(
        cls, store: Store, project: Project, settings: Settings, team: str, options: EvalOptions
    ) -> "EvalSetup":
        """Raises `RetinueError` for anything that can be known to be wrong before the start."""
        _check_numbers(options)
        name = project.load(team).spec.name if is_team_path(team) else team
        if name.startswith(EVAL_PREFIX):
            raise RetinueError(f"{name} is the team of evals. Name the team that they try.")
        newest = await queries.evals.newest_run(store, name)
        recorded = await RunConfig.read(store, newest.root_id) if newest else None
        workdir = os.fspath(folder) if (folder := options.get("workdir")) else None
        maker = CandidateMaker(project, settings, team, recorded, workdir)

        path = Path(given) if (given := options.get("cases")) else None
        if path and (filtered := [name for name in FILTERS if options.get(name)]):
            raise RetinueError(f"The filter `{filtered[0]}` chooses from the record, so it does not go with --cases.")
        file = read_case_file(path) if path and not is_table(path) else None
        versioned = options.get("agent") or (file.agent if file else None)
        agent = ListFilters.parse(agent=versioned).agent
        wanted = list(options.get("candidates") or [CandidateOptions()])
        wanted[:0] = [CandidateOptions(name="baseline")] if options.get("run_baseline") else []
        if newest and (source := await queries.runs.get(store, newest.run_id)):
            is_latest = all(one.get("latest") for one in wanted)
            await check_trust(store, source, latest=is_latest, trusted=settings.config.trust_imports)
        candidates = _named_apart([maker.make(one, agent, parse_budget(options.get("budget"))) for one in wanted])

        input_schema, output_schema = _schemas(maker, candidates[-1].team, agent)
        file = file or (read_case_file(path, input_schema, output_schema) if path else None)
        checks, functions, judges = options.get("checks", ()), options.get("scorers", ()), options.get("judges", ())
        fields = options.get("fields") or (file.fields if file and not (checks or functions or judges) else ())
        scorers, agents = make_scorers(
            settings.root, output_schema, fields=fields, checks=checks, functions=functions, judges=judges
        )
        entries = list(enumerate(file.entries, 1)) if file else []
        if file:
            is_compared = any(scorer.kind in ("equals", "field") for scorer in scorers)
            _check_entries(file, None if agent else input_schema, output_schema if is_compared else None)
            if (sample := options.get("sample")) and sample < len(entries):
                entries = sorted(random.Random(options.get("seed", 0)).sample(entries, sample), key=lambda e: e[0])
        task_ids = [] if file else await choose_tasks(store, name, versioned, options)
        if (trials := len(task_ids or entries) * len(candidates) * options.get("repeat", 1)) > MAX_TRIALS:
            raise RetinueError(f"That makes {trials:,} trials, and an eval may have {MAX_TRIALS:,}. Add --sample.")
        return cls(
            store=store,
            maker=maker,
            options=options,
            agent=agent,
            candidates=candidates,
            scorers=scorers,
            scoring_agents=agents,
            task_ids=task_ids,
            entries=entries,
        )

    @property
    def team(self) -> str:
        """The name of the team that is tried."""
        return (self.maker.recorded.team if self.maker.recorded else self.maker.today()).name

    @property
    def trials_a_case(self) -> int:
        """One for each candidate and repeat."""
        return len(self.candidates) * self.options.get("repeat", 1)

    async def batches(self) -> AsyncIterator[CaseBatch]:
        """All cases, in order."""
        size = _TRIALS_A_PAGE if self.agent else _RUNS_A_READ
        for start in range(0, len(self.entries), _TRIALS_A_PAGE):
            yield batch_of(self.entries[start : start + _TRIALS_A_PAGE], self.store.keyring.digester)
        for start in range(0, len(self.task_ids), size):
            yield await recorded_cases(self.store, self.task_ids[start : start + size], for_replay=bool(self.replayed))

    def notes(self) -> list[str]:
        """What a reader of the report should know about its candidates."""
        is_latest = all(one.get("latest") for one in self.options.get("candidates") or [CandidateOptions()])
        if is_latest or not (self.maker.recorded and self.maker.is_outdated()):
            return []
        run_id = self.maker.recorded.root.run_id
        return [f"The team is that of run {run_id}. Its file has changed since, and --latest tries that."]

    async def execution(self) -> NewExecution:
        """Stores the cases and the plan, and gives the run that is to be started."""
        store, options, settings, name = self.store, self.options, self.maker.settings, self.team
        run_id = options.get("id") or new_run_id(f"eval-{name}")
        check_run_id(run_id)
        if await queries.runs.get(store, run_id):
            raise Conflict(f"The id {run_id} is taken. Choose another, or see `retinue report {run_id}`.")
        run_options = RunOptions(
            model=options.get("judge_model"), default_model=settings.model, budget=parse_budget(options.get("budget"))
        )
        team = self.own_team(name)
        check_models(self.maker.project, settings, team.model_copy(update={"teams": {}}), run_options)

        page_size, count, has_baseline = max(_TRIALS_A_PAGE // self.trials_a_case, 1), 0, False
        pages: list[str] = []
        waiting: list[Json] = []
        versions: set[str] = set()
        folders: dict[Path, str] = {}
        async for batch in self.batches():
            batch.cases = [await self.with_files(case, batch, run_id, folders) for case in batch.cases]
            await batch.store(store, run_id, versions)
            count, has_baseline = count + len(batch.cases), has_baseline or any(one.baseline for one in batch.cases)
            waiting += [case.model_dump(exclude_defaults=True) for case in batch.cases]
            while len(waiting) >= page_size:
                pages.append(await store.store_bytes(run_id, encode(waiting[:page_size])))
                del waiting[:page_size]
        pages += [await store.store_bytes(run_id, encode(waiting))] if waiting else []
        plan = EvalPlan(
            team=name,
            agent=self.agent,
            candidates=self.candidates,
            scorers=self.scorers,
            pages=pages,
            page_size=page_size,
            cases=count,
            repeat=options.get("repeat", 1),
            compares_with_record=has_baseline and not options.get("run_baseline"),
            live_reads=options.get("live_reads", False),
            is_replay=bool(self.replayed),
            notes=self.notes(),
        )
        stored = await store.store_bytes(run_id, encode(plan.model_dump(mode="json", exclude_defaults=True)))
        return NewExecution(
            run_id=run_id,
            team=team.model_copy(update={"evaluation": stored}),
            input={"team": name, "agent": self.agent, "cases": count, "candidates": [c.name for c in self.candidates]},
            options=run_options,
            task_queue=settings.task_queue,
            replayed=self.replayed,
        )

    def own_team(self, name: str) -> TeamSpec:
        """The eval's own team. `evals/steps.py` gives its steps their tasks."""
        steps = [StepSpec(id=TRIAL_STEP, agent=self.agent or name, on_failure="continue")]
        if self.scoring_agents:
            steps.append(StepSpec(id=SCORE_STEP, agent=SCORE_STEP, needs=[TRIAL_STEP], on_failure="continue"))
        return TeamSpec(
            name=EVAL_PREFIX + name,
            concurrency=self.options.get("concurrency") or self.candidates[-1].team.concurrency,
            agents=self.scoring_agents,
            members=list(self.scoring_agents),
            steps=steps,
            # These tell the workflow that tasks may be sub-teams.
            teams={called: spec for one in self.candidates for called, spec in one.team.teams.items()},
        )

    async def with_files(self, case: Case, batch: CaseBatch, run_id: str, folders: dict[Path, str]) -> Case:
        """A case that has no files of its own gets the team's folder as it is now, if a candidate needs one."""
        candidate = next((one for one in self.candidates if one.team.workdir), None)
        if case.source or not (candidate and candidate.team.workdir):
            return case
        has_input = not self.agent and case.input in batch.bodies
        input = decode(batch.bodies[case.input]) if has_input else await self.store.snapshot_value(case.input)
        if self.agent and not self.maker.workdir and "${{" in candidate.team.workdir.source:
            raise RetinueError("The team's input names its folder, and these cases have none. Pass --workdir.")
        folder = source_folder(self.maker.settings.root, candidate.team, self.maker.workdir, input)
        if folder not in folders:
            ignore = candidate.team.workdir.ignore
            folders[folder] = (await freeze(self.store, run_id, folder, ignore, None, batch.digester)).version
        return case.model_copy(update={"source": folders[folder]})

    async def forecast(self) -> EvalForecast:
        """Takes each case's tokens from the record. For one that has none there, it guesses from its input's size."""
        labels, tokens, guessed = Counter(dict.fromkeys(("expected", "avoid", "neither"), 0)), Counter[str](), 0
        recorded_usd: float | None = 0
        team = self.candidates[-1].team
        prompt = sum(len(spec.instructions) for name, spec in team.agents.items() if self.agent in (name, None))
        async for batch in self.batches():
            for case in batch.cases:
                labels[case.label] += 1
                if case.input in batch.bodies and not case.run:
                    size = (prompt + len(batch.bodies[case.input])) // 4
                    tokens.update(input=size + _GUESSED_OUTPUT_TOKENS, output=_GUESSED_OUTPUT_TOKENS)
                    guessed, recorded_usd = guessed + 1, None
                elif (known := case.baseline) and known.tokens is not None:
                    tokens.update(input=known.input_tokens, output=known.tokens - known.input_tokens)
                    recorded_usd = None if recorded_usd is None or known.usd is None else recorded_usd + known.usd
        cases, repeat, forecasts = labels.total(), self.options.get("repeat", 1), []
        for one in self.candidates:
            model, usd = one.options.model, None if one.options.agent_models else recorded_usd
            if self.agent:
                model = self.maker.project.model_for(self.maker.spec_of(one.team, self.agent), one.team, one.options)
            if model:  # priced as so many average requests, since one huge request may have another rate
                first, each = model.split(FALLBACK_MARK)[0], (tokens["input"] // cases, tokens["output"] // cases)
                usd = (price := likely_cost(self.maker.settings.config, first, *each)) and price * cases
            forecasts.append(CandidateForecast(name=one.name, tokens=tokens.total() * repeat, usd=usd and usd * repeat))
        notes = self.notes()
        notes += [f"For {guessed:,} cases the record has no tokens, so one short answer is assumed."] * bool(guessed)
        notes += ["What judges cost is not included."] * bool(self.options.get("judges"))
        trials = cases * self.trials_a_case
        return EvalForecast(cases=cases, labels=dict(labels), trials=trials, candidates=forecasts, notes=notes)


def _check_numbers(options: EvalOptions) -> None:
    bounds = {"repeat": MAX_REPEAT, "sample": 10**9, "concurrency": 500}
    for name, most in bounds.items():
        if (given := options.get(name)) is not None and not (isinstance(given, int) and 1 <= given <= most):
            raise RetinueError(f"--{name} must be a whole number from 1 to {most:,}, not {given!r}.")
    if len(options.get("candidates") or ()) + options.get("run_baseline", False) > MAX_CANDIDATES:
        raise RetinueError(f"An eval may have {MAX_CANDIDATES} candidates. Give fewer models or instructions.")


def _named_apart(candidates: list[Candidate]) -> list[Candidate]:
    counts = Counter(one.name for one in candidates)
    return [
        one.model_copy(update={"name": f"{one.name} ({number})"}) if counts[one.name] > 1 else one
        for number, one in enumerate(candidates, 1)
    ]


def _schemas(maker: CandidateMaker, team: TeamSpec, agent: str | None) -> tuple[Json, Json]:
    """Of a case's input and of its output, as far as they are known."""
    if not agent:
        return team.input, None
    spec = maker.spec_of(team, agent)
    signature = maker.project.subagents[agent]._signature if spec.kind == "function" else None
    return signature and json_schema(signature.input_type), spec.output


def _check_entries(file: CaseFile, input_schema: Json, output_schema: Json) -> None:
    """A misspelt label would count as a failure of every candidate."""
    partial = output_schema and {word: part for word, part in output_schema.items() if word != "required"}
    for number, entry in enumerate(file.entries, 1):
        if input_schema and (problems := schema_errors(input_schema, entry.input)):
            raise RetinueError(f"{file.name}, case {number}: the input does not fit the team's schema: {problems}")
        if partial and entry.expected is not None and (problems := schema_errors(partial, entry.expected)):
            raise RetinueError(f"{file.name}, case {number}: no output can be as expected: {problems}")
