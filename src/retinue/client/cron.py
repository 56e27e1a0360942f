"""Gives a cron line the meaning that it has in cron, where Temporal reads it otherwise."""

import re
from zoneinfo import available_timezones

from retinue.types.errors import RetinueError, suggest


def split_zone(cron: str, timezone: str) -> tuple[str, str]:
    """The line without a `CRON_TZ=` in front, and the time zone that either it or `timezone` names."""
    if found := re.fullmatch(r"\s*(?:CRON_)?TZ=(\S+)\s+(.*)", cron, re.DOTALL):
        if timezone not in ("UTC", found[1]):
            raise RetinueError(f"The cron line names the time zone {found[1]!r}, not {timezone!r}. Name only one.")
        timezone, cron = found.groups()
    if timezone != "UTC" and timezone not in available_timezones():
        raise RetinueError(f"There is no time zone {timezone!r}.{suggest(timezone, available_timezones())}")
    return cron, timezone


def temporal_lines(cron: str) -> list[str]:
    """The lines that, together, make Temporal fire when cron would.

    Where both the day of the month and the weekday are given, cron fires on either, and Temporal only where they
    meet. As in Vixie cron, a field that starts with `*` counts as not given, even with a step.
    """
    fields = cron.partition("#")[0].split()
    if len(fields) not in (5, 6, 7):  # Temporal also takes a year after the five, and then seconds before them
        return [cron]
    day, weekday = (3, 5) if len(fields) == 7 else (2, 4)
    if fields[day].startswith("*") or fields[weekday].startswith("*"):
        return [cron]
    return [" ".join([*fields[:left_out], "*", *fields[left_out + 1 :]]) for left_out in (weekday, day)]


def line_warnings(cron: str, timezone: str) -> list[str]:
    """A sentence for each part of a line that Temporal accepts, but probably not as it was meant."""
    fields, warnings = cron.partition("#")[0].split(), []
    if fields[:1] == ["@every"] and timezone != "UTC":
        warnings.append("The time zone has no effect on @every, which counts from 1970 in UTC.")
    if len(fields) == 6:
        warnings.append("Of six fields, the first is the minute and the last is the year. Seconds need seven.")
    if re.search(r"\S#", cron):
        warnings.append("A # starts a comment. It does not pick one week of the month.")
    return warnings
