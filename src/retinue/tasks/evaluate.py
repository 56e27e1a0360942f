"""Evaluates a step's expressions, once, outside workflow code."""

from retinue.definitions.expressions import holds, render, variables
from retinue.journal.context import RunConfig
from retinue.storage.runs import existing_run
from retinue.storage.store import Reader
from retinue.tasks.groups import exhaustion
from retinue.tasks.shared_values import SharedValues
from retinue.tools.threads import in_thread
from retinue.types.attachments import with_attachments
from retinue.types.errors import RetinueError
from retinue.types.messages import UNKNOWN_SIZE, EvaluatedStep, EvaluateStep, GroupScope, StepResult, TaskRequest
from retinue.types.options import SAMPLE_QUESTION
from retinue.types.specs import StepSpec, TeamSpec
from retinue.types.values import Json, as_text, encode, fingerprint
from retinue.types.waits import about_digest

MAX_ITEMS = 100_000
_TASK_FIELDS = ("item", "output", "status", "confidence", "review", "error")
_HANDED_IN = ("steps", "tasks", "item", "index", "round", "last")
"""The variables that a group takes along to its steps. They look `input` and `run` up for themselves."""


async def evaluate(reader: Reader, config: RunConfig, request: EvaluateStep, shared: SharedValues) -> EvaluatedStep:
    """Gives the tasks that a step asks for, or with no step the output of the team or the group."""
    evaluation = _Evaluation(config, request)
    await evaluation.load(reader, shared)
    evaluated = await in_thread(evaluation.run)
    if evaluation.step and evaluation.step.steps and (handed_in := evaluation.handed_in()):
        outer = await reader.store_bytes(
            config.root.run_id, encode(handed_in), reader.keyring.digester_of(config.root.definition)
        )
        for scope in filter(None, (one.scope for one in evaluated.requests)):
            scope.outer = outer
    return evaluated


class _Evaluation:
    def __init__(self, config: RunConfig, request: EvaluateStep) -> None:
        self._config, self._request = config, request
        self._scope = request.scope or GroupScope()
        self._team = config.within(self._scope.team).team
        self._group = self._team.group_at(self._scope.groups)
        self._steps = {step.id: step for step in (self._group or self._team).steps}
        self._repeat = self._group.repeat if self._group else None
        self.step = None if request.step is None else self._steps[request.step]
        if self.step:
            self._used = variables(self.step.model_dump(exclude_defaults=True, exclude={"review"}))
        elif self._group:
            self._used = variables(self._group.model_dump(include={"output", "repeat", "review"}))
            self._used |= {"item"} if self._group.review else set()
        else:
            self._used = variables(self._team.output)
        path = "/".join([*self._scope.groups, *([self.step.id] if self.step else [])])
        self._where = f"{self._team.source}, {f'step {path}' if path else 'output'}"
        self._variables: dict[str, Json] = {}

    async def load(self, reader: Reader, shared: SharedValues) -> None:
        """The input and the items may be large, so they are read only for a step that uses them."""
        request, scope, used = self._request, self._scope, self._used
        fan_outs = [done for done in request.results.values() if isinstance(done, list) and "tasks" in used]
        stored = [result for results in fan_outs for result in results if result.item_snapshot]
        team_input = (scope.input or self._config.root.input) if "input" in used else None
        own = [scope.item if "item" in used else None, *(one.item_snapshot for one in stored)]
        if self._group:
            values = await shared.read(reader, [team_input, scope.outer]) | await reader.snapshot_values(own)
        else:
            values = await reader.snapshot_values([team_input, *own])
        for result in stored:
            result.item = values[result.item_snapshot]

        outer = values.get(scope.outer, {})
        found = self._variables = outer | {"input": values.get(team_input)}
        if "run" in used:
            found["run"] = await self._run_variable(reader)
        if scope.index is not None:
            found |= {"item": values.get(scope.item), "index": scope.index}
        if self._repeat:
            found |= {"round": request.round, "last": self._outputs(request.last) or None}
        for name, own_values in (("steps", self._outputs(request.results)), ("tasks", self._tasks(request.results))):
            outside = outer.get(name, {})
            wanted = self.step.outer_needs if self.step else outside
            found[name] = {step: outside[step] for step in wanted if step in outside} | own_values

    async def _run_variable(self, reader: Reader) -> Json:
        """Of the run, not the execution, so that a rerun gives its tasks the same."""
        run = await existing_run(reader, self._config.root.run_id)
        own = {"id": run.run_id, "started_at": run.created_at.isoformat(timespec="seconds")}
        recorded = self._config.trial.run if self._config.trial else {}
        return own | recorded | {"previous": await self._config.previous_output(reader), "labels": self._config.labels}

    def _tasks(self, results: dict[str, StepResult | list[StepResult]]) -> dict[str, Json]:
        tasks: dict[str, Json] = {}
        for name, done in results.items():
            step = self._steps[name]
            fields = (*_TASK_FIELDS, *(("rounds", "exhausted") if step.repeat else ()))
            if isinstance(done, StepResult) and step.for_each is None:
                tasks[name] = {field: getattr(done, field) for field in fields}
            else:
                each = done if isinstance(done, list) else []  # a skipped fan-out has no items
                tasks[name] = [{field: getattr(one, field) for field in fields} for one in each]
        return tasks

    def _outputs(self, results: dict[str, StepResult | list[StepResult]]) -> dict[str, Json]:
        return {
            name: [one["output"] for one in task] if isinstance(task, list) else task["output"]
            for name, task in self._tasks(results).items()
        }

    def handed_in(self) -> dict[str, Json]:
        """The variables from here that the steps within this step use."""
        assert self.step
        used = variables(self.step.model_dump(include={"steps", "output", "repeat"}))
        return {name: self._variables[name] for name in _HANDED_IN if name in used and name in self._variables}

    def run(self) -> EvaluatedStep:
        """Evaluates the expressions."""
        if self.step:
            return self._requests(self.step)
        if self._group:
            return self._ending(self._group)
        return EvaluatedStep(output=render(self._team.output, self._variables, where=self._where))

    def _requests(self, step: StepSpec) -> EvaluatedStep:
        scope, where = self._variables, self._where
        key = f"{step.id}.{self._request.round}" if self._repeat else step.id
        if not holds(step.when, scope, where=where):
            return EvaluatedStep(requests=[self._task_request(step, key, None, where)])
        if step.for_each is None:
            return EvaluatedStep(requests=[self._task_request(step, key, scope, where)])
        items = render(step.for_each, scope, where=where)
        if not isinstance(items, list):
            raise RetinueError(f"{where}: `for_each` needs a list, and got {as_text(items)[:60]!r}.")
        if len(items) > MAX_ITEMS:
            raise RetinueError(
                f"{where}: `for_each` got {len(items):,} items, and takes {MAX_ITEMS:,}. Split the input."
            )
        requests = []
        for index, item in enumerate(items):
            inner, at = {**scope, "item": item, "index": index}, f"{where}, item {index}"
            label = index if step.key is None else as_text(render(step.key, inner, where=at))
            requests.append(self._task_request(step, f"{key}.{label}", inner, at))
        return EvaluatedStep(requests=requests, items=items)

    def _task_request(self, step: StepSpec, key: str, scope: dict[str, Json] | None, where: str) -> TaskRequest:
        """The request for one task of a step. With no `scope`, the task is skipped."""
        request = TaskRequest(
            key=key,
            agent=step.agent,
            input=None if scope is None else _given(step, scope, where),
            kind=step.waits
            or ("group" if step.steps else "team" if step.team else "tool" if step.tool else "subagent"),
            step=step.id,
            review=None if step.steps else step.review,
            skipped=scope is None,
        )
        if step.team:
            request.scope = GroupScope()
        elif step.steps:
            here = self._scope
            request.scope = GroupScope(team=here.team, groups=[*here.groups, step.id], input=here.input)
        if request.scope and scope:
            has_item = step.for_each is not None
            request.scope.index = scope["index"] if has_item and step.steps else None
            request.place = fingerprint(step.id, step.agent, scope["item"] if has_item else None)
            request.size = _size(self._team, step)
        return request

    def _ending(self, group: StepSpec) -> EvaluatedStep:
        scope, where, ending = self._variables, self._where, EvaluatedStep()
        if repeat := group.repeat:
            is_done = repeat.until is not None and holds(repeat.until, scope, where=where)
            if not is_done and self._request.round < repeat.max:
                return EvaluatedStep(repeats=True)
            ending.rounds, ending.exhausted = self._request.round, repeat.until is not None and not is_done
            if ending.exhausted and repeat.on_max == "fail":
                ending.error = exhaustion(ending.rounds)
                return ending
        output = render(group.output, scope, where=where)
        policy, has_item = group.review, self._scope.index is not None
        reviewed = {"output": output, "input": scope["item"] if has_item else scope["input"], "confidence": None}
        question = None
        if policy and (policy.is_always or (policy.when and holds(policy.when, reviewed, where=where))):
            question = policy.question()
        elif (
            policy
            and not self._config.trial
            and policy.samples(self._config.lineage, self._scope.model_dump(exclude_none=True), output)
        ):
            question, policy = SAMPLE_QUESTION, policy.model_copy(update={"otherwise": "approve"})
        if question:
            given = {"question": question, "value": output, "schema": None}
            ending.requests = [TaskRequest(key="review", agent="review", kind="review", input=given, review=policy)]
        else:
            ending.output = output
        return ending


def _given(step: StepSpec, scope: dict[str, Json], where: str) -> Json:
    """The input of a step's task, with its attachments."""
    value = render(step.input, scope, where=where)
    if step.waits:
        return value | {"about": about_digest(value["about"])}
    return with_attachments(as_text(value) if step.as_text else value, render(step.attach, scope, where=where))


def _size(team: TeamSpec, step: StepSpec, *, follows_calls: bool = True) -> int:
    """About how many tasks one task of that step stands for. A `for_each` within counts once, as it can be sharded."""
    if step.team:
        steps = team.teams[step.agent].steps if follows_calls else []
        return 1 + sum(_size(team, inner, follows_calls=False) for inner in steps) if steps else UNKNOWN_SIZE
    one_round = sum(_size(team, inner, follows_calls=follows_calls) for inner in step.steps)
    return 1 + one_round * (step.repeat.max if step.repeat else 1)
