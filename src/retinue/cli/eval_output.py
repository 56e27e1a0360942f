"""Prints evals' reports and calibrations."""

import shlex
from itertools import groupby
from urllib.parse import quote, urlencode

from rich.text import Text

from retinue.cli.output import (
    counted,
    dollars,
    labelled,
    moment,
    one_line,
    out,
    print_line,
    print_stderr,
    show,
    status_text,
    table,
)
from retinue.evals.scoring import PASS_MARK
from retinue.inspection.links import console_address
from retinue.inspection.views import evals as views
from retinue.settings import Settings

_STYLES = {"better": "green", "worse": "red", "improvement": "green", "regression": "red", "failed": "red"}


def print_start(run_id: str) -> None:
    """Says where the eval can be seen."""
    print_stderr(f"Started eval {run_id}")
    if address := console_address(Settings()):
        print_stderr(f"Console: {address}/evals/{quote(run_id, safe='')}", "dim")


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _labels(cases: int, labels: dict[str, int]) -> str:
    words = {"expected": "with an expected output", "avoid": "with one to avoid", "neither": "with no verdict"}
    return f"{counted(cases, 'case')}: " + ", ".join(f"{labels[n]:,} {text}" for n, text in words.items() if labels[n])


def _print_notes(notes: list[str]) -> None:
    if notes:
        print_line()
    for note in notes:
        print_line((note, "dim"))


def print_report(report: views.EvalReport, offset: int) -> None:
    """The candidates beside the baseline, how each differs from it, and the trials that deserve a look."""
    subject = f"{report.agent} of {report.team}" if report.agent else report.team
    times = f", each tried {report.repeat} times" if report.repeat > 1 else ""
    print_line((subject, "bold"), f" on {_labels(report.cases, report.labels)}{times}\n")
    is_apart = report.baseline and report.baseline is not report.candidates[0]
    sides = [*([report.baseline] if report.baseline and is_apart else []), *report.candidates]
    counts = ["passed", "failed", "diverged"]
    counts += [n for n in ("same", "changed", "errors", "unfinished") if any(getattr(side, n) for side in sides)]
    scorers = report.scorers if len(report.scorers) > 1 or report.scorers[0].kind != "equals" else []
    headings = ["SCORE", *map(str.upper, counts), *(one.name + "*" * one.model_labelled for one in scorers)]
    headings += ["TOKENS", "COST", "MODEL TIME"]
    rows = [
        [
            one_line(side.name, 60),
            _share(side.score),
            *(f"{getattr(side, name):,}" for name in counts),
            *(f"{side.scores[one.name]:.2f}" if one.name in side.scores else "" for one in scorers),
            "" if side.tokens is None else f"{side.tokens:,.0f}",
            "" if side.usd is None else f"${side.usd:.5f}",
            "" if side.seconds is None else f"{side.seconds:.2f}s",
        ]
        for side in sides
    ]
    show(out, table(["", *headings], rows, right=headings))
    print_line(("Tokens, cost and time are those of an average trial.", "dim"))
    for side in report.candidates:
        if report.baseline and (found := side.difference):
            verdict = Text(found.finding, _STYLES.get(found.finding, "yellow"))
            print_line(f"\n{one_line(side.name, 60)} against {one_line(report.baseline.name, 60)}: ", verdict)
            print_line(f"  {_difference(found)}")
    if report.notable:
        print_line()
        show(out, table(["CASE", "NAME", "CANDIDATE", "", "WHAT"], map(_notable_row, report.notable), prose="WHAT"))
        command, end = f"retinue report {shlex.quote(report.run_id)}", offset + len(report.notable)
        more = f" There are {report.notable_count - end:,} more: add --offset {end}." * (end < report.notable_count)
        print_line((f"`{command} {report.notable[0].case}` shows a case in full.{more}", "dim"))
    _print_notes(report.notes)


def _difference(found: views.PairedDifference) -> str:
    if found.mean is None:
        return "No case has a score from both. Reviews, or --check, --scorer or --judge, give cases a score."
    interval = found.interval and " (95% interval {:+.1f} to {:+.1f})".format(*(100 * end for end in found.interval))
    moved = f"better on {found.better:,}, worse on {found.worse:,}"
    return f"{100 * found.mean:+.1f} points{interval or ''} over {counted(found.pairs, 'case')}: {moved}"


def _notable_row(trial: views.TrialView) -> list[str | Text]:
    word = trial.change or trial.outcome
    what = one_line(_what_happened(trial), 120)
    return [
        str(trial.case),
        one_line(trial.name, 60),
        one_line(trial.candidate, 40),
        Text(word, _STYLES.get(word, "")),
        what,
    ]


def _what_happened(trial: views.TrialView) -> str:
    if left := trial.diverged:
        return f"left the record: {left.tool} {one_line(left.arguments)}" if left.tool else left.message or ""
    if trial.error:
        return trial.error
    if trial.outcome == "passed":
        return "passes"
    failed = [
        f"{name}: {trial.reasons[name]}"
        for name, value in trial.scores.items()
        if value < PASS_MARK and name in trial.reasons
    ]
    changes = [f"{one.where + ': ' if one.where else ''}{one.wanted} → {one.got}" for one in trial.changes]
    low = ", ".join(name for name, value in trial.scores.items() if value < PASS_MARK)
    return "; ".join(failed or changes) or ("the output to avoid" if low == "equals" else f"fails {low}")


def shortcomings(report: views.EvalReport, least: float) -> list[str]:
    """Why `--fail-under` is not met. A baseline that was run is not held to it."""
    problems = []
    for side in report.candidates:
        if side.name == "baseline" and side is report.baseline:
            continue
        if side.score is None:
            problems.append(f"{side.name} has no score, since no scorer applies to any case.")
        elif side.score < least - 1e-12:
            problems.append(f"{side.name} scores {side.score:.4g}, which is under {least:g}.")
        elif missing := side.unfinished + side.scorer_errors:
            problems.append(f"{side.name} has {counted(missing, 'trial')} that could not be scored.")
    return problems


def print_case(case: views.CaseView) -> None:
    """A case, and each of its trials with its difference from what was wanted."""
    print_line((f"Case {case.case}", "bold"), f"  {one_line(case.name)}")
    labelled("input", case.input)
    if case.expected is not None:
        labelled("expected", case.expected)
    for value in case.avoid:
        labelled("avoid", value)
    for call in case.calls:
        labelled("on record", f"{call['tool']} {one_line(call['arguments'], 500)}")
    for trial in case.trials:
        verdict = ", ".join(filter(None, [trial.outcome, trial.change]))
        print_line("\n", (one_line(trial.candidate), "bold"), "  ", (verdict, _STYLES.get(trial.change or "", "")))
        if trial.output is not None:
            labelled("output", trial.output)
        for change in trial.changes:
            labelled(f"- {one_line(change.where, 60)}", change.wanted or "(absent)", style="red")
            labelled(f"+ {one_line(change.where, 60)}", change.got or "(absent)", style="green")
        if trial.error:
            labelled("error", trial.error, style="red")
        if left := trial.diverged:
            labelled("left record", left.message, style="yellow")
            labelled("arguments", left.arguments)
        for name, value in trial.scores.items():
            labelled(name, f"{value:g}  {trial.reasons.get(name, '')}".strip())
        names = [case.run_id, trial.task_key] if trial.task_key else [case.source_run, case.source_key]
        if names[0]:
            labelled("see", shlex.join(["retinue", "show", *filter(None, names)]), style="dim")


def print_evals(evals: list[views.EvalSummary]) -> None:
    """One line for each."""
    if not evals:
        return print_stderr("There are no evals. `retinue eval TEAM` starts one.")
    rows: list[list[str | Text]] = [
        [
            e.run_id,
            e.team,
            e.agent or "",
            status_text(e.status),
            f"{e.cases:,}",
            dollars(e.usage.usd),
            moment(e.created_at),
        ]
        for e in evals
    ]
    return show(
        out, table(["EVAL", "TEAM", "AGENT", "STATUS", "CASES", "COST", "STARTED"], rows, right=["CASES", "COST"])
    )


def print_forecast(forecast: views.EvalForecast) -> None:
    """What `--dry-run` says."""
    print_line(f"Would run {counted(forecast.trials, 'trial')} on {_labels(forecast.cases, forecast.labels)}")
    for one in forecast.candidates:
        cost = "at a price that is not known" if one.usd is None else f"for about {dollars(one.usd) or '$0'}"
        print_line(f"  {one_line(one.name, 60)}: about {one.tokens:,} tokens, {cost}")
    _print_notes(forecast.notes)


def print_calibration(found: views.Calibration) -> None:
    """Of thresholds that come to the same, only the lowest and the current one are listed."""
    known = f"{found.right:,} right and {found.wrong:,} wrong by people's word, {found.unknown:,} unknown"
    print_line((f"{found.agent} of {found.team}", "bold"), f", {counted(found.outputs, 'output')}: {known}\n")
    rows = []
    for _, alike in groupby(found.thresholds, lambda one: one.reviewed):
        for index, one in enumerate(alike):
            if not index or one.below == found.current:
                estimate = "unknown" if one.estimated_errors_passed is None else f"{one.estimated_errors_passed:,.0f}"
                counts = (f"{count:,}" for count in (one.errors_caught, one.errors_passed, one.unknown_passed))
                now = "now" if one.below == found.current else ""
                rows.append([f"{one.below:g}", _share(one.share_reviewed), *counts, estimate, now])
    headings = ["TO PEOPLE", "ERRORS CAUGHT", "KNOWN ERRORS PASS", "UNKNOWN PASS", "LIKELY ERRORS PASS"]
    show(out, table(["BELOW", *headings, ""], rows, right=headings))
    _print_notes(found.notes)
    if address := console_address(Settings()):
        print_stderr(f"Plot: {address}/calibrate?{urlencode({'team': found.team, 'agent': found.agent})}", "dim")
