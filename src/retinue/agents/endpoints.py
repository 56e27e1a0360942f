"""The address and the key that `retinue.yaml` gives a model, for pydantic-ai and the gateway alike."""

from retinue.definitions.config_file import CONFIG_FILE, expand
from retinue.settings import Settings
from retinue.types.config import ModelConfig
from retinue.types.errors import RetinueError


def configured_endpoint(settings: Settings, name: str) -> tuple[str | None, str | None]:
    """The model's `base_url`, and the key in its `api_key_env`. Each is None if the file does not state it."""
    config, where = settings.config.models.get(name, ModelConfig()), f"{CONFIG_FILE}, model {name}"
    address = expand(config.base_url, where=where) if config.base_url else None
    if address is not None and not address.startswith(("http://", "https://")):
        raise RetinueError(f"{where}: base_url must start with http:// or https:// once its variables are filled in.")
    key = settings.variable(config.api_key_env) if config.api_key_env else None
    if config.api_key_env and not key:
        raise RetinueError(f"{where}: the environment variable {config.api_key_env} is not set. Put the key in it.")
    return address, key
