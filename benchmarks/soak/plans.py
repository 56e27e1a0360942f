"""How large each form of the soak is, and which faults it has."""

import random
from collections import Counter
from dataclasses import dataclass

TEAMS = ("orders", "python_orders", "wrapped", "books", "talks")
"""The last release can run the first two."""

_FULL = {
    "kill": 30,
    "kill all": 6,
    "term": 14,
    "freeze": 30,
    "disk full": 30,
    "cancel": 20,
    "429": 80,
    "500": 80,
    "cut stream": 80,
    "hang": 6,
    "provider down": 1,
    "postgres restart": 8,
    "postgres crash": 8,
    "postgres failover": 6,
    "postgres drop": 44,
    "postgres silent": 6,
    "temporal restart": 5,
    "temporal crash": 5,
    "temporal drop": 36,
    "temporal silent": 5,
}
_HOSTS = {"cut off": 6, "postgres unplugged": 3, "temporal unplugged": 3, "kill": 3, "postgres failover": 1}

SABOTAGE = {
    "fencing": ("orders", {"freeze": 3}),
    "intent": ("orders", {"kill": 5}),
    "splicing": ("wrapped", {"kill": 5}),
}
"""For each part that `builds.py` can break, the team and the faults that need it."""


@dataclass
class Plan:
    faults: list[str]
    least_runs: int
    """New runs start for as long as there are faults to come."""
    seconds: int
    """After which it stops, and counts as failed."""
    teams: tuple[str, ...] = TEAMS
    runs_before_upgrade: int = 0
    provider_down: float = 10
    lengths: tuple[float, float] = (1, 20)
    """The least and the most seconds of a fault that lasts, such as a freeze."""


def plan_for(form: str | None, dice: random.Random) -> Plan:
    def shuffled(counts: dict[str, int]) -> list[str]:
        kinds = list(Counter(counts).elements())
        return dice.sample(kinds, len(kinds))

    if form == "short":  # the hang first, since it takes an attempt's whole timeout
        faults = sorted(shuffled(dict.fromkeys(_FULL, 1)), key=lambda kind: kind != "hang")
        return Plan(faults, 10, 420, runs_before_upgrade=2, lengths=(1, 12))
    if form == "hosts":
        return Plan(shuffled(_HOSTS), 10, 600, lengths=(5, 25))
    if form in SABOTAGE:
        team, counts = SABOTAGE[form]
        return Plan(shuffled(counts), 6, 300, teams=(team,), lengths=(18, 20))
    return Plan(shuffled(_FULL), 20, 3000, runs_before_upgrade=8, provider_down=120)
