"""The commands under `schedule`: `create`, `list`, `trigger`, `pause`, `resume` and `remove`."""

from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from retinue.cli.common import AsJson, WantedLabels, open_client, read_label_filter
from retinue.cli.options import NO_INPUT_FLAGS, NO_START_FLAGS, InputFlags, StartFlags

app = App(name="schedule", help="Start a team at set times.")

Name = Annotated[str, Parameter(help="A schedule's id.")]


@app.command
async def create(
    team: Annotated[str, Parameter(help="A team's name.")],
    /,
    *,
    cron: Annotated[str, Parameter(help="Like `0 7 * * 1-5`, `@daily` or `@every 90m`.")],
    timezone: Annotated[str, Parameter(help="Like Europe/Oslo.", show_default=True)] = "UTC",
    overlap: Annotated[
        Literal["allow", "skip", "queue", "cancel"],
        Parameter(help="What a firing does while the last run is open.", show_default=True),
    ] = "allow",
    id: Annotated[str | None, Parameter(help="By default the team's name.")] = None,
    thread: Annotated[str | None, Parameter(help="The thread of its runs. By default its id.")] = None,
    inputs: InputFlags = NO_INPUT_FLAGS,
    flags: StartFlags = NO_START_FLAGS,
) -> None:
    """Create a schedule, and say when it will fire. Each firing is a run of its own, which a worker must serve."""
    from retinue.cli.output import print_stderr

    async with open_client() as client:
        given = inputs.read((await client.team(team)).input)
        options = flags.options() | {"id": id, "thread": thread, "files": given.artifacts}
        name = await client.create_schedule(team, cron, given.value, timezone=timezone, overlap=overlap, **options)
        print(name, flush=True)
        firings = await client.schedule_firings(name)
    print_stderr("Next firings:")
    for time in firings.times:
        print_stderr(f"  {time:%a %Y-%m-%d %H:%M:%S %Z}")
    for warning in firings.warnings:
        print_stderr(f"Warning: {warning}", "yellow")


@app.command(name="list")
async def list_all(*, labels: WantedLabels = None, json: AsJson = False) -> None:
    """List the schedules, each with how its last run went."""
    from retinue.cli import output

    async with open_client() as client:
        schedules = await client.schedules(labels=read_label_filter(labels))
    if json:
        output.print_json(schedules)
    elif schedules:
        rows: list[Any] = [
            [s.schedule_id, s.team, s.cron, s.timezone, s.overlap, output.moment(s.next_at) or "paused",
             output.moment(s.last_run.created_at) if s.last_run else "",
             output.run_outcome(s.last_run) if s.last_run else "", output.label_pairs(s.labels)]
            for s in schedules
        ]  # fmt: skip
        headings = ("schedule", "team", "cron", "time zone", "overlap", "next", "last", "result", "labels")
        output.show(output.out, output.table(*output.without_empty(headings, rows, headings[6:])))
        for schedule in schedules:
            if schedule.warning:
                output.print_stderr(f"{schedule.schedule_id}: {schedule.warning}", "yellow")
    else:
        output.print_stderr("No schedules match." if labels else "There are no schedules.")


@app.command
async def trigger(schedule: Name, /) -> None:
    """Fire a schedule now, and print the run's id. A worker must serve it."""
    from retinue.cli.output import print_stderr

    async with open_client() as client:
        run_id = await client.trigger_schedule(schedule)
    if run_id:
        print(run_id)
    else:
        print_stderr("The firing is queued until the schedule's last run has ended.")


@app.command
async def pause(schedule: Name, /) -> None:
    """Stop a schedule from firing."""
    async with open_client() as client:
        await client.pause_schedule(schedule)


@app.command
async def resume(schedule: Name, /) -> None:
    """Let a paused schedule fire again."""
    async with open_client() as client:
        await client.resume_schedule(schedule)


@app.command
async def remove(schedule: Name, /) -> None:
    """Remove a schedule. Its runs stay."""
    async with open_client() as client:
        await client.remove_schedule(schedule)
