"""The commands `eval`, `report` and `calibrate`."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import (
    AsJson,
    BudgetText,
    Limit,
    Offset,
    Reveal,
    WantedLabels,
    open_client,
    read_label_filter,
    read_seconds,
    read_text,
    split_pairs,
    user_error,
)
from retinue.cli.filters import Since, Until
from retinue.cli.running import NO_FOLLOW_FLAGS, FollowFlags, RunId

if TYPE_CHECKING:
    from retinue.client import Client

TriedTeam = Annotated[str, Parameter(help="A team's name.")]
FailUnder = Annotated[
    float | None,
    Parameter(help="Exit with status 1 if a candidate's score is under this.", validator=Number(gte=0, lte=1)),
]


def _several(name: str, help: str) -> Parameter:
    return Parameter(name=name, json_list=False, allow_leading_hyphen=name == "--judge", help=help)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CaseFlags:
    """The flags that choose the cases. Each is passed to the client as the option of the same name."""

    agent: Annotated[str | None, Parameter(help="Try this subagent on its tasks. Without it, whole runs.")] = None
    cases: Annotated[Path | None, Parameter(help="Take the cases from this YAML, JSON or CSV file.")] = None
    run: Annotated[str | None, Parameter(help="Only from this run.")] = None
    status: Annotated[str | None, Parameter(help="Only with this status: succeeded, failed or timed_out.")] = None
    since: Since = None
    until: Until = None
    text: Annotated[str | None, Parameter(help="Only with this text in the key, input, output or error.")] = None
    labels: WantedLabels = None
    step: Annotated[str | None, Parameter(help="Only the tasks of the step with this id.")] = None
    sample: Annotated[int | None, Parameter(help="Take this many, at random.")] = None
    seed: Annotated[int, Parameter(help="The same seed takes the same sample.")] = 0


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CandidateFlags:
    """The flags that make the candidates."""

    model: Annotated[list[str] | None, _several("--model", "MODEL or AGENT=MODEL. Repeat it for more candidates.")] = (
        None
    )
    instructions: Annotated[
        list[str] | None, _several("--instructions", "AGENT=TEXT or AGENT=@FILE. Repeat it for more candidates.")
    ] = None
    latest: Annotated[bool, Parameter(help="Take the team file and RETINUE_MODEL as they are now.")] = False

    def candidates(self) -> list[Any]:
        """One for each way to take one value for each thing that the flags set."""
        choices: dict[tuple[str, str], list[tuple[str, str | None]]] = defaultdict(list)
        for text in dict.fromkeys(self.model or ()):
            agent, model = text.split("=", 1) if "=" in text.partition(":")[0] else ("", text)
            choices["models", agent].append((model, text))
        for text in dict.fromkeys(self.instructions or ()):
            [(agent, given)] = split_pairs([text], "AGENT=TEXT").items()
            choices["instructions", agent].append((read_text(given), given[1:] if given[:1] == "@" else None))
        candidates = []
        for chosen in product(*choices.values()):
            one: dict[str, Any] = {"latest": self.latest, "models": {}, "instructions": {}}
            for (what, agent), (value, _) in zip(choices, chosen, strict=True):
                one[what][agent] = value
            one["model"], labels = one["models"].pop("", None), [label or "" for _, label in chosen]
            candidates.append(one | ({"name": ", ".join(["latest"] * self.latest + labels)} if all(labels) else {}))
            if len(candidates) > 1000:  # the client refuses far fewer
                break
        return candidates


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TrialFlags:
    """The flags that say how candidates are run and scored. Each is the client's option of the same name."""

    fields: Annotated[list[str] | None, _several("--field", "Compare this field, and not the whole output.")] = None
    checks: Annotated[
        list[str] | None, _several("--check", "An expression over input, output, expected, avoid and baseline.")
    ] = None
    scorers: Annotated[list[str] | None, _several("--scorer", "A Python function, as FILE:NAME.")] = None
    judges: Annotated[list[str] | None, _several("--judge", "A rule for a model to judge by, or @FILE.")] = None
    judge_model: Annotated[str | None, Parameter(help="The judge's model. By default RETINUE_MODEL.")] = None
    run_baseline: Annotated[bool, Parameter(help="Run the unchanged team too, and compare with that.")] = False
    repeat: Annotated[int, Parameter(help="Try each case this many times.")] = 1
    live_reads: Annotated[bool, Parameter(help="Make the calls of `read` tools that are not on record.")] = False
    concurrency: Annotated[int | None, Parameter(help="How many tasks at once. By default the team's.")] = None
    budget: BudgetText = None
    workdir: Annotated[str | None, Parameter(help="The folder for cases that have no files of their own.")] = None


_NO_CASE_FLAGS, _NO_CANDIDATE_FLAGS, _NO_TRIAL_FLAGS = CaseFlags(), CandidateFlags(), TrialFlags()


async def eval(
    team: TriedTeam,
    /,
    *,
    cases: CaseFlags = _NO_CASE_FLAGS,
    candidates: CandidateFlags = _NO_CANDIDATE_FLAGS,
    trials: TrialFlags = _NO_TRIAL_FLAGS,
    save: Annotated[Path | None, Parameter(help="Write the cases to this file, and start nothing.")] = None,
    dry_run: Annotated[
        bool, Parameter(help="Give the number of cases and the likely cost, and start nothing.")
    ] = False,
    fail_under: FailUnder = None,
    id: RunId = None,
    limit: Annotated[Limit, Parameter(help="The most trials to list.")] = 50,
    reveal: Reveal = False,
    following: FollowFlags = NO_FOLLOW_FLAGS,
) -> int:
    """Try another model or prompt on recorded work, with no tool acting, and say whether it is better."""
    from retinue.cli import eval_output
    from retinue.cli.follow import follow_eval, no_worker_hint
    from retinue.cli.output import counted, print_json, print_stderr

    timeout, as_json = read_seconds(following.timeout), following.json
    if fail_under is not None and (save or dry_run or following.detach):
        raise user_error("--fail-under needs the eval's end. For one that is detached, pass it to `retinue report`.")
    options: Any = {name: value for name, value in (asdict(cases) | asdict(trials)).items() if value is not None}
    options |= {"candidates": candidates.candidates(), "judges": list(map(read_text, trials.judges or ())), "id": id}
    options["labels"] = read_label_filter(cases.labels)
    async with open_client() as client:
        if save and not dry_run:
            count = await client.save_cases(team, save, reveal=reveal, **options)
            print_stderr(f"Wrote {counted(count, 'case')} to {save}{'' if reveal else ', masked'}.")
            if as_json:
                print_json({"path": str(save), "cases": count})
            return 0
        if dry_run:
            (print_json if as_json else eval_output.print_forecast)(await client.forecast_eval(team, **options))
            return 0
        run_id = await client.start_eval(team, **options)
        eval_output.print_start(run_id)
        if following.detach:
            if not (await client.status(run_id)).workers:
                print_stderr(no_worker_hint(run_id), "yellow")
            print_json({"run_id": run_id}) if as_json else print(run_id)
            return 0
        was_interrupted = await follow_eval(client, run_id, timeout)
        status = await _print_report(client, run_id, limit, 0, reveal, as_json, fail_under)
        return 130 if was_interrupted else status


async def report(
    run: Annotated[str | None, Parameter(help="An eval's id, or `last`. With none, the evals are listed.")] = None,
    case: Annotated[int | None, Parameter(help="A case's number, to see it in full.")] = None,
    /,
    *,
    fail_under: FailUnder = None,
    limit: Limit = 50,
    offset: Offset = 0,
    reveal: Reveal = False,
    json: AsJson = False,
) -> int:
    """Show an eval's report, or one of its cases."""
    from retinue.cli.eval_output import print_case, print_evals
    from retinue.cli.output import print_json

    if fail_under is not None and (run is None or case is not None):
        raise user_error("--fail-under is for a whole eval. Give its id, and no case.")
    async with open_client() as client:
        if run is None:
            (print_json if json else print_evals)(await client.evals(limit=limit, offset=offset))
        elif case is not None:
            (print_json if json else print_case)(await client.eval_case(run, case, reveal=reveal))
        else:
            return await _print_report(client, run, limit, offset, reveal, json, fail_under)
    return 0


async def _print_report(
    client: "Client", run: str, limit: int, offset: int, reveal: bool, as_json: bool, fail_under: float | None
) -> int:
    """Returns the command's exit status."""
    from retinue.cli.eval_output import print_report, shortcomings
    from retinue.cli.output import print_json, print_stderr
    from retinue.types.status import OPEN

    found = await client.eval_report(run, limit=limit, offset=offset, reveal=reveal)
    print_json(found) if as_json else print_report(found, offset)
    if found.status in OPEN:
        print_stderr(
            f"The eval is still open. Go on with `retinue wait {found.run_id} --serve`, then `retinue report`."
        )
        return 3
    problems = [] if fail_under is None else shortcomings(found, fail_under)
    if found.status != "succeeded":
        problems = [f"The eval did not finish. See `retinue explain {found.run_id}`."]
    for problem in problems:
        print_stderr(problem, "red")
    return int(bool(problems))


async def calibrate(
    team: TriedTeam,
    /,
    *,
    agent: Annotated[str, Parameter(help="The subagent whose confidence it is, or NAME@VERSION for one version.")],
    since: Since = None,
    until: Until = None,
    json: AsJson = False,
) -> None:
    """Say where to set `review: {below: ...}`, from what reviewers have decided."""
    from retinue.cli.eval_output import print_calibration
    from retinue.cli.output import print_json

    async with open_client() as client:
        (print_json if json else print_calibration)(await client.calibrate(team, agent, since=since, until=until))


COMMANDS = [eval, report, calibrate]
