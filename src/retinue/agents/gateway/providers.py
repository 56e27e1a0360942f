"""Where a request goes on to, and with which key. The program never gets a key of the worker's."""

from collections.abc import Mapping
from dataclasses import dataclass

from retinue.agents.endpoints import configured_endpoint
from retinue.agents.gateway.errors import RequestRefused
from retinue.definitions.config_file import CONFIG_FILE
from retinue.journal.prices import is_local
from retinue.settings import Settings
from retinue.tools.threads import in_thread
from retinue.types.errors import RetinueError

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")


@dataclass(frozen=True)
class Provider:
    """How a provider's clients are set up."""

    name: str
    address_variables: tuple[str, ...]
    default_address: str
    path: str
    """What its clients put between the address and a route."""
    key_headers: Mapping[str, tuple[str, str]]
    """For each variable that may hold a key, the header that it goes in and what stands before it there."""

    def credential(self, settings: Settings) -> dict[str, str]:
        """The header with the worker's key, if it has one."""
        keys = ((settings.variable(variable), header) for variable, header in self.key_headers.items())
        return next(({name: f"{scheme}{key}"} for key, (name, scheme) in keys if key), {})


PROVIDERS = {
    "openai": Provider(
        "openai",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "https://api.openai.com/v1",
        "",
        {"OPENAI_API_KEY": ("authorization", "Bearer ")},
    ),
    "anthropic": Provider(
        "anthropic",
        ("ANTHROPIC_BASE_URL",),
        "https://api.anthropic.com",
        "/v1",
        {"ANTHROPIC_API_KEY": ("x-api-key", ""), "ANTHROPIC_AUTH_TOKEN": ("authorization", "Bearer ")},
    ),
}


@dataclass(frozen=True)
class Target:
    """A model, and the way to it."""

    name: str
    """As Retinue names it in limits, prices and the record."""
    model: str
    """As the provider names it."""
    address: str
    credential: dict[str, str] | None
    """None passes the program's own on."""


async def find_target(settings: Settings, provider: Provider, prefixes: tuple[str, ...], name: str) -> Target:
    """The target for a name with its prefix, as `retinue.yaml` and `--model` write it."""
    if is_local(name):
        local = await in_thread(lambda: settings.stack.local_model(name.partition(":")[2] or None))
        return Target(name, local.name, local.base_url, {})
    prefix, _, model = name.partition(":")
    own_address, key = configured_endpoint(settings, name)
    if prefix not in prefixes and not own_address:
        raise RetinueError(
            f"The program speaks {provider.name}'s protocol, so it cannot be given {name}. "
            f"Name a model like {prefixes[0]}:NAME, or give this one a `base_url` in {CONFIG_FILE}."
        )
    credential = provider.credential(settings) or None
    address = next(filter(None, map(settings.variable, provider.address_variables)), provider.default_address)
    if own_address:  # the provider's usual key must not go to a server that is not its own
        address, credential = own_address, {}
    if key:
        header, scheme = next(iter(provider.key_headers.values()))
        credential = {header: f"{scheme}{key}"}
    return Target(name, model, address.rstrip("/") + provider.path, credential)


def full_name(settings: Settings, prefixes: tuple[str, ...], model: object) -> str:
    """Retinue's name for the model that a program asks for. An entry in `retinue.yaml` decides the prefix."""
    if not isinstance(model, str) or not model:
        raise RequestRefused("`model` must be a model's name.")
    if model == "local":  # with a colon behind it, a program could make the worker download what it likes
        return model
    listed = (name for prefix in prefixes if (name := f"{prefix}:{model}") in settings.config.models)
    return next(listed, f"{prefixes[0]}:{model}")
