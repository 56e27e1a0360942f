"""Checks the names of a provider's own settings, and says which of a team's settings reach an Agent."""

from importlib import import_module
from typing import Any

from retinue.types.errors import suggest
from retinue.types.model_settings import PROVIDER_SETTINGS, provider_of
from retinue.types.values import Json


def find_unknown_setting(settings: dict[str, Json]) -> tuple[str, str] | None:
    """The first setting that its provider does not have, with a message. pydantic-ai would ignore it in silence.

    This imports the provider's library, which takes seconds, but only for settings that name a provider.
    """
    for name in settings:
        if provider := provider_of(name):
            module, _, listing = PROVIDER_SETTINGS[provider].partition(".")
            try:
                known = getattr(import_module(f"pydantic_ai.models.{module}"), listing).__annotations__
            except ImportError:  # only a worker needs the provider's library
                continue
            if name not in known:
                return name, f"unknown setting '{name}'.{suggest(name, known)}"
    return None


def inherited_settings(team_settings: dict[str, Json], agent: Any) -> dict[str, Json]:
    """A team's settings, without those that a pydantic-ai Agent or its model sets for itself. `agent` may be None."""
    sources = getattr(agent, "model_settings", None), getattr(getattr(agent, "model", None), "settings", None)
    own = {name for source in sources if isinstance(source, dict) for name in source}
    return {name: value for name, value in team_settings.items() if name not in own}
