"""The commands `why`, `explain`, `diff` and `stats`."""

from typing import Annotated

from cyclopts import Parameter

from retinue.cli.common import (
    AsCsv,
    AsJson,
    Limit,
    Offset,
    Reveal,
    RunName,
    WantedLabels,
    check_one_format,
    open_client,
    read_label_filter,
)
from retinue.cli.filters import Since, Team, Until


async def why(
    run: RunName,
    text: Annotated[
        str | None, Parameter(help="A figure, name or phrase, or FILE:LINE.", allow_leading_hyphen=True)
    ] = None,
    /,
    *,
    task: Annotated[str | None, Parameter(help="Start from the output of the task with this key.")] = None,
    limit: Annotated[Limit, Parameter(help="The most candidates to list.")] = 20,
    reveal: Reveal = False,
    json: AsJson = False,
) -> None:
    """Trace a value to where it entered a run, or list the output's figures that have no source."""
    from retinue.cli.analysis_output import print_why
    from retinue.cli.output import print_json

    async with open_client() as client:
        answer = await client.why(run, text, key=task, limit=limit, reveal=reveal)
    if json:
        print_json(answer)
    else:
        print_why(answer)


async def explain(run: RunName, /, *, reveal: Reveal = False, json: AsJson = False) -> None:
    """Say why a run failed, what it waits for, or what is doubtful in it, and what to do."""
    from retinue.cli.analysis_output import print_explanation
    from retinue.cli.output import print_json

    async with open_client() as client:
        answer = await client.explain(run, reveal=reveal)
    if json:
        print_json(answer)
    else:
        print_explanation(answer)


async def diff(
    a: RunName,
    b: RunName,
    /,
    *,
    all: Annotated[bool, Parameter(help="List the tasks that are the same too, with their time and cost.")] = False,
    limit: Limit = 20,
    offset: Offset = 0,
    reveal: Reveal = False,
    json: AsJson = False,
) -> None:
    """Compare two runs, task by task."""
    from retinue.cli.analysis_output import print_diff
    from retinue.cli.output import print_json, print_stderr

    async with open_client() as client:
        answer = await client.diff(a, b, all=all, limit=limit, offset=offset, reveal=reveal)
    if json:
        print_json(answer)
    else:
        print_diff(answer)
    if offset + limit < answer.differing + answer.same * all:
        print_stderr(f"\nThere are more: add --offset {offset + limit}.", "dim")


async def stats(
    *,
    team: Team = None,
    agent: Annotated[str | None, Parameter(help="Only this subagent.")] = None,
    since: Since = None,
    until: Until = None,
    labels: WantedLabels = None,
    by: Annotated[str | None, Parameter(help="Sum up the runs by their value of this label.")] = None,
    reveal: Reveal = False,
    json: AsJson = False,
    csv: AsCsv = False,
) -> None:
    """Show failures, retries, time and cost by team, subagent, tool and model, or by a label."""
    from retinue.cli import spreadsheets
    from retinue.cli.analysis_output import print_stats
    from retinue.cli.output import print_json

    check_one_format(json=json, csv=csv)
    async with open_client() as client:
        answer = await client.stats(
            team=team,
            agent=agent,
            since=since,
            until=until,
            labels=read_label_filter(labels),
            group_by=by,
            reveal=reveal,
        )
    if json:
        print_json(answer)
    elif csv:
        spreadsheets.print_stats(answer)
    else:
        print_stats(answer)


COMMANDS = [why, explain, diff, stats]
