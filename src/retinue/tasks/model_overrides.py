"""The models that a run is given in place of its subagents' own: checked at once, kept by reruns, and cleared."""

from contextlib import suppress

from retinue.journal.prices import is_local
from retinue.types.config import ProjectConfig
from retinue.types.errors import RetinueError
from retinue.types.messages import RunOptions
from retinue.types.specs import FALLBACK_MARK

DEFAULT = "default"
"""In place of a model's name, it takes back the one that an earlier execution was given."""


def merged_models(before: RunOptions, given: RunOptions) -> tuple[str | None, dict[str, str]]:
    """The model for all, and those for single subagents. A new model for all replaces the earlier single ones too."""
    model = given.model or before.model
    by_agent = ({} if given.model else before.agent_models) | given.agent_models
    return None if model == DEFAULT else model, {agent: name for agent, name in by_agent.items() if name != DEFAULT}


def check_model_names(config: ProjectConfig, given: RunOptions) -> None:
    """Refuses a name that no worker could use. Whether a provider has the model shows only when it is called."""
    for names in filter(None, [given.model, *given.agent_models.values()]):
        for name in names.split(FALLBACK_MARK):
            if not (name in (DEFAULT, "test", *config.models) or is_local(name) or _names_a_provider(name)):
                raise RetinueError(
                    f"There is no model {name[:100]!r}. Write the provider first, as in anthropic:claude-sonnet-5-5, "
                    "openai:gpt-5 or ollama:NAME, or write local. docs/providers.md lists the providers."
                )


def _names_a_provider(name: str) -> bool:
    from pydantic_ai.providers import infer_provider_class

    provider, _, model = name.partition(":")
    try:
        with suppress(ImportError):  # a worker may have a library that this process lacks
            infer_provider_class(provider)
    except ValueError:
        return False
    return bool(model.strip())
