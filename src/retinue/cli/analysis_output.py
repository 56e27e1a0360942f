"""Prints the answers of `why`, `explain`, `diff` and `stats`."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence

from retinue.cli import output
from retinue.inspection.answers import Diff, Difference, Explanation, Finding, Hop, Side, Stats, StatsRow, Trail, Why
from retinue.types.wording import first_few

_MASKED_HINT = "It was also given masked values. With --reveal those are searched too."


def _origin(trail: Trail) -> str:
    """Names where a trail ends, in words that follow `comes from`."""
    end = trail.path[-1]
    where = f" in {end.task_key}" * bool(end.task_key)
    if trail.saw_images:
        return f"the model of {end.task_key}, which may have read it in an image"
    if trail.origin == "model":
        return f"the model of {end.task_key}, which had no source for it{' that is shown' * trail.masked}"
    if trail.origin == "code":
        return f"the code of {end.task_key or 'the team'}, which computed it or holds it"
    return {
        "tool": f"the tool {end.name}{where}",
        "review": f"a person{where}: {end.description}",
        "file": end.description,
        "message": f"{end.description}{where}",
        "memory": f"earlier in the thread: {end.description}",
        "definition": f"the definition of {end.agent}",
    }.get(end.kind, "the run's input")


def _print_hop(hop: Hop, before: Hop | None) -> None:
    attempt = {None: "", 0: ", taken over from earlier work"}.get(hop.attempt, f", attempt {hop.attempt}")
    place = f", at {output.one_line(hop.location, 80)}" if hop.location else ""
    output.print_line(
        "  ← " if before else "  ",
        (hop.task_key or "the run", "bold"),
        f": {hop.description}",
        (attempt + place, "dim"),
    )
    if not before or hop.excerpt != before.excerpt:
        output.labelled("text", hop.excerpt, indent=6)
    if hop.arguments:
        output.labelled("arguments", output.one_line(hop.arguments, 300), indent=6)
    if hop.beside and hop.kind in ("tool", "input") and not (hop.kind == "input" and hop.task_key):
        output.labelled("beside it", output.one_line(hop.beside, 300), indent=6)
    if hop.reasoning:
        output.labelled("because", output.one_line(hop.reasoning, 300), indent=6, style="italic")


def print_why(why: Why) -> None:
    """Prints the likeliest path in full, the other candidates in short, and the figures that have no source."""
    if why.candidates:
        elsewhere = "" if why.in_output else "is not in the output. Elsewhere in the run it "
        output.print_line((output.one_line(why.text, 80), "bold"), f" {elsewhere}comes from {_origin(why)}.")
        if why.origin == "tool" and (about := why.path[-1].beside or why.path[-1].arguments):
            output.print_line(output.one_line(about, 300))
        elif why.masked:
            output.print_line(_MASKED_HINT)
        print()
        for before, hop in zip([None, *why.path], why.path, strict=False):
            _print_hop(hop, before)
    for number, trail in enumerate(why.candidates[1:], 2):
        output.print_line("\n", (f"Candidate {number}", "bold"), f": {_origin(trail)}")
        output.labelled("by way of", " ← ".join(dict.fromkeys(hop.task_key or "the run" for hop in trail.path)))
        _print_hop(trail.path[-1], None)
    if why.more_candidates:
        output.print_stderr("\nThere may be more candidates: raise --limit.", "dim")
    if why.figures:
        among = (
            f"the first {why.checked:,} of " * (why.checked < why.figures)
            + f"the output's {output.counted(why.figures, 'figure')}"
        )
        verdict = (
            f"{len(why.unsourced):,} {'have' if why.unsourced[1:] else 'has'} no" if why.unsourced else "each has a"
        )
        output.print_line(f"Of {among}, {verdict} source.")
        for figure in why.unsourced:
            output.print_line(
                "\n",
                (figure.text, "bold red" if figure.origin == "model" else "bold"),
                f" comes from {_origin(figure)}.",
            )
            output.labelled("text", figure.path[0].excerpt)
            output.labelled(
                "trace it", f"retinue why {shlex.join([why.run_id, figure.text])}" + " --reveal" * figure.masked
            )
    elif why.text is None and why.in_output:
        output.print_line("The output has no figures.")
    if why.candidates or why.in_output:
        output.print_stderr(f"\n{why.note}", "dim")
    else:
        output.print_line(why.note.replace("once it is revealed", "with --reveal"))


def _print_finding(finding: Finding) -> None:
    output.labelled(finding.topic, finding.message)
    if finding.detail:
        output.labelled("", finding.detail, style="dim")
    for command in finding.commands:
        output.print_line(" " * 15, (f"$ {command}", "cyan"))


def print_explanation(answer: Explanation) -> None:
    """Prints what the run waits for, the first cause of failure, and the other findings."""
    output.print_line((answer.run_id, "bold"), "  ", output.status_text(answer.status))
    output.print_line(answer.summary)
    sections = {
        "It waits for": answer.waiting,
        "First cause": [answer.cause] if answer.cause else [],
        "Look at these, in this order": answer.findings,
    }
    for title, findings in sections.items():
        if findings:
            output.print_line("\n", (title, "bold"))
        for finding in findings:
            _print_finding(finding)
        if title == "First cause" and answer.consequences:
            output.labelled("as a result", f"{first_few(answer.consequences, 10)} did not succeed.")


def _print_differences(differences: list[Difference]) -> None:
    for difference in differences:
        if difference.where:
            output.labelled(difference.what, output.one_line(difference.where), style="dim")
        label = "" if difference.where else difference.what
        for sign, text, style in (("-", difference.a, "red"), ("+", difference.b, "green")):
            if text is not None:
                output.labelled(label, f"{sign} {text}", style=style)
                label = ""


def _cost(side: Side) -> str:
    return "reused" if side.reused else f"{output.duration(side.seconds or 0)}  {output.spend(side.usage)}".strip()


def print_diff(diff: Diff) -> None:
    """Prints the differences of the runs, and then those of each task."""
    for sign, run, style in (("-", diff.a, "red"), ("+", diff.b, "green")):
        facts = f"  {output.elapsed(run.started_at, run.ended_at)}  {output.spend(run.usage)}"
        output.print_line((f"{sign} {run.run_id}  ", style), output.status_text(run.status), facts)
    first = f"They first part at {diff.first}. " if diff.first else ""
    output.print_line(f"{first}Tasks: {diff.differing:,} different, {diff.same:,} the same.")
    if diff.forgotten:
        output.print_line("One of the runs was forgotten, so inputs, calls and outputs are not compared.")
    if diff.differences:
        output.print_line("\n", ("The run", "bold"))
        _print_differences(diff.differences)
    for task in diff.tasks:
        if task.a and task.b:
            was = f"  (was {task.a.key})" * (task.a.key != task.key)
            output.print_line(
                "\n" * bool(task.differences), (task.key, "bold"), was, (f"  {_cost(task.a)} → {_cost(task.b)}", "dim")
            )
            _print_differences(task.differences)
        elif side := task.a or task.b:
            only = f"  only in {(diff.a if task.a else diff.b).run_id}  "
            output.print_line(
                "\n", (task.key, "bold"), only, output.status_text(side.status), (f"  {_cost(side)}", "dim")
            )


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.0f}ms" if seconds < 1 else output.duration(seconds)


def _share(rate: float) -> str:
    return f"{rate:.1%}" if rate >= 0.001 else "<0.1%" if rate else "-"


def _failed(row: StatsRow) -> str:
    """The share with its base, where that leaves out what is open or was cancelled."""
    return _share(row.failure_rate) + f" of {row.ended:,}" * bool(row.failed and row.ended != row.count)


def _print_rows(title: str, unit: str, rows: Sequence[StatsRow], name: Callable[[StatsRow], str]) -> None:
    """Prints one table, without the columns that are empty in every row."""
    headings = (title, unit, "failed", "partial", "retried", "p50", "p95", "timeout", "tokens", "cached", "cost")
    cells = [
        [name(r), f"{r.count:,}", _failed(r), _share(r.partial / r.count), _share(r.retry_rate),
         _seconds(r.p50_seconds), _seconds(r.p95_seconds), f"{r.suggested_timeout:g}s" if r.suggested_timeout else "",
         output.tokens(r.usage), output.cached(r.usage), output.dollars(r.usage.usd)]
        for r in rows
    ]  # fmt: skip
    if rows:
        output.show(output.out, output.table(*output.without_empty(headings, cells, headings[1:]), right=headings[1:]))
        for row in filter(lambda row: row.causes, rows):
            causes = ", ".join(f"{cause} {count:,}" for cause, count in list(row.causes.items())[:6])
            output.print_line((f"  causes for {name(row)}: ", "dim"), causes)
        print()


def print_stats(stats: Stats) -> None:
    """Prints a table each for teams, subagents, changed versions, tools and models, or one for a label's values."""
    if not stats.teams:
        output.print_stderr("No runs match.")
        return
    if stats.group_by:
        _print_rows(stats.group_by, "runs", stats.groups, lambda row: row.name or "(none)")
        return
    versions = Counter((row.team, row.name) for row in stats.versions)
    changed = [row for row in stats.versions if versions[row.team, row.name] > 1]
    _print_rows("team", "runs", stats.teams, lambda row: row.name)
    _print_rows("subagent", "tasks", stats.agents, lambda row: f"{row.team}/{row.name}")
    _print_rows(
        "version",
        "tasks",
        changed,
        lambda row: f"{row.team}/{row.name}@{(row.version or '')[:8]} from {output.moment(row.first_at)[:16]}",
    )
    _print_rows("tool", "calls", stats.tools, lambda row: row.name)
    _print_rows("model", "calls", stats.models, lambda row: row.name)
    output.print_stderr("timeout is a suggestion: twice the p95. Reused work is not counted.", "dim")
