"""Makes a model of its name, with the address and the key that `retinue.yaml` gives it."""

from contextlib import suppress
from functools import partial
from typing import Any, cast

from pydantic_ai import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from retinue.agents.endpoints import configured_endpoint
from retinue.agents.pydantic_ai.causes import notice_errors_in_bodies
from retinue.agents.pydantic_ai.long_requests import speed_up_long_requests
from retinue.definitions.config_file import CONFIG_FILE, expand
from retinue.journal.prices import is_local
from retinue.settings import Settings
from retinue.types.errors import RetinueError
from retinue.types.values import Json

_EXTRAS = ("bedrock", "cohere", "google", "groq", "mistral", "xai")
"""The providers whose libraries are not installed with Retinue. Each has an extra of its name."""

_ADDRESS_ARGUMENTS = {"azure": "azure_endpoint", "azure-responses": "azure_endpoint", "litellm": "api_base"}
_KEY_ARGUMENTS = {"snowflake": "token"}
_SIGN_IN_WITHOUT_KEY = ("bedrock", "bedrock-mantle", "google-cloud")
"""These take the cloud's credentials, wherever the address points."""


def named_model(name: str, settings: Settings) -> Model:
    """The model of that name, or a `RetinueError` that says what it lacks. This may block for seconds."""
    if is_local(name):
        from retinue.agents.pydantic_ai.local_model import local_chat_model

        return local_chat_model(settings.stack.local_model(name.partition(":")[2] or None))
    prefix = name.partition(":")[0]
    arguments = _provider_arguments(name, prefix, settings)
    try:
        return infer_model(name, partial(_provider, arguments)) if arguments else infer_model(name)
    except (UserError, ValueError, ImportError) as error:
        raise RetinueError(f"The model {name!r} cannot be used: {_what_is_missing(prefix, error)}") from None


def import_provider(prefix: str) -> None:
    """Imports the SDK of the models whose names start so. If that fails, the task that uses one will say why."""
    with suppress(UserError, ValueError, ImportError):
        infer_provider_class("ollama" if is_local(prefix) else prefix)


def prepare_client(model: Model) -> None:
    """Has a model's SDK report each error at once and whole, and do less at each turn. An Agent's own model too."""
    client = getattr(model, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # a task's attempts are the only retries
    notice_errors_in_bodies(client)
    speed_up_long_requests(model)


def for_request(settings: dict[str, Json]) -> ModelSettings | None:
    """`settings:` as pydantic-ai takes them. Variables are filled in only now, so that no secret is stored."""
    if headers := settings.get("extra_headers"):
        expanded = {name: expand(value, where=f"settings.extra_headers.{name}") for name, value in headers.items()}
        settings = settings | {"extra_headers": expanded}
    return cast(ModelSettings, settings) or None


def _provider_arguments(name: str, prefix: str, settings: Settings) -> dict[str, str]:
    address, key = configured_endpoint(settings, name)
    key_argument, arguments = _KEY_ARGUMENTS.get(prefix, "api_key"), {}
    if address:
        arguments[_ADDRESS_ARGUMENTS.get(prefix, "base_url")] = address
        if prefix not in _SIGN_IN_WITHOUT_KEY:
            arguments[key_argument] = "no-key"  # or the provider's usual key would go to a server that is not its own
    if key:
        arguments[key_argument] = key
    return arguments


def _provider(arguments: dict[str, Any], prefix: str) -> Provider[Any]:
    if prefix.startswith("gateway/"):
        from pydantic_ai.providers.gateway import gateway_provider

        return gateway_provider(prefix.removeprefix("gateway/"), **arguments)
    provider_class = infer_provider_class(prefix)
    try:
        return provider_class(**arguments)
    except TypeError:
        raise RetinueError(
            f"{CONFIG_FILE}: `{prefix}` does not take that base_url or api_key_env. Remove it."
        ) from None


def _what_is_missing(prefix: str, error: Exception) -> str:
    extra, text = prefix.removeprefix("gateway/").partition("-")[0], str(error).rstrip(".")
    if isinstance(error, ImportError):
        if extra not in _EXTRAS:
            return f"{text}."
        return f"it needs Retinue's extra `{extra}`. In Retinue's folder, run: pip install '.[{extra}]'"
    if text.startswith("Unknown"):
        return (
            f"{text}. Names are like anthropic:claude-sonnet-5-5, openai:gpt-5, deepseek:NAME, ollama:NAME or local. "
            "docs/providers.md lists the providers."
        )
    # The library goes on to advise arguments of Python classes, which a model's name cannot pass.
    lacking = text.partition(" or pass it via")[0]
    return f"{lacking}. {CONFIG_FILE} can also give a model its `base_url` and `api_key_env`."
