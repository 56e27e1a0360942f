"""The contents of `retinue.yaml`: the settings that all teams of a project share."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator, model_validator

from retinue.types.notifications import ReceiverConfig
from retinue.types.options import Seconds, Strict

OBJECT_STORES = ("s3", "gs", "az")
"""The schemes of the URLs that exports can be kept at."""


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _is_address(address: str) -> str:
    if not address.startswith(("http://", "https://", "${")):
        raise ValueError("should start with http:// or https://, as in http://localhost:11434/v1")
    return address


def _is_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # it may be the key itself, so the message does not repeat it
        raise ValueError("should be the name of an environment variable, in capitals and with no $, such as MY_API_KEY")
    return name


def _is_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("should be the name of a header, such as X-Forwarded-Email")
    return name


def check_location(text: str) -> str:
    """Returns a path or an object store's URL as it is. Raises `ValueError` for any other URL."""
    scheme, is_url, rest = text.partition("://")
    if not (is_url and scheme.strip().isalnum()):
        if re.match(rf"({'|'.join(OBJECT_STORES)}):/", text, re.IGNORECASE):  # `pathlib` drops the second slash
            raise ValueError(f"{text[:200]} lacks a slash. Write it like s3://BUCKET/runs, and in Python as text")
    elif scheme.lower() not in OBJECT_STORES:
        raise ValueError(f"{scheme[:20]}:// is no object store. Use a path, or s3://, gs:// or az:// with a bucket")
    elif not re.fullmatch(r"[^/@:?#\s]+(/.*)?|\$\{.*", rest):  # it may hold a password, so it is not repeated
        raise ValueError(
            f"Write the URL like {scheme}://BUCKET/runs. The server's address and the keys go in the environment"
        )
    return text


class Price(Strict):
    """What a model costs, in US dollars for a million tokens of each kind."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    """For input that the provider reports as written to its cache. By default a quarter more than `input`."""


class ModelConfig(Strict):
    """The address, the rate limits and the price of one model. The limits hold across all runs and workers."""

    base_url: Annotated[str, AfterValidator(_is_address)] | None = None
    api_key_env: Annotated[str, AfterValidator(_is_variable)] | None = None
    """The environment variable that holds its key."""
    concurrent: int | None = Field(default=None, ge=1)
    requests_per_minute: int | None = Field(default=None, ge=1)
    tokens_per_minute: int | None = Field(default=None, ge=1)
    usd_per_million: Price | None = None
    context_tokens: int | None = Field(default=None, ge=1000)
    """How much its context holds. Older turns are compacted before that is full."""
    stream: bool | None = None
    """Whether it is always or never asked for a stream. By default it is while someone listens."""

    @property
    def limited(self) -> bool:
        """Whether any limit is set."""
        return bool(self.concurrent or self.requests_per_minute or self.tokens_per_minute)


class MaskConfig(Strict):
    """Which private text is masked."""

    enabled: bool = True
    patterns: list[Annotated[str, AfterValidator(_compiles)]] = []
    fields: list[str] = []
    before_model: bool = False
    """Whether it is also masked in what is sent to a model."""
    images: bool = False
    """Whether people see the images in a conversation only by revealing them. A model gets them in any case."""


class SandboxConfig(Strict):
    """The limits of each command in a working directory."""

    required: bool = True
    """With `false`, a worker on which no sandbox can run runs commands without one."""
    memory_mb: int = Field(default=4096, ge=16)
    processes: int = Field(default=1024, ge=16)


class ArchiveConfig(Strict):
    """Has workers archive old runs."""

    to: Annotated[str, Field(min_length=1), AfterValidator(check_location)]
    """A folder, relative to the project, or the URL of an object store."""
    older_than: Seconds = 7 * 86400
    keep: int = Field(default=100, ge=0, le=10**9)
    """The newest finished runs that stay, whatever their age."""
    every: Seconds = 3600


class Grant(Strict):
    """What a user of the console may do. A text stands for `role`."""

    role: Literal["viewer", "reviewer", "operator"]
    teams: Annotated[list[str], Field(min_length=1)] | None = None
    """The only teams whose runs they reach. By default all."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"role": value} if isinstance(value, str) else value


class SignInProxyConfig(Strict):
    """Has the console take its user from a proxy in front of it, which signs people in."""

    user_header: Annotated[str, AfterValidator(_is_header)]
    """The header in which the proxy names the user, such as X-Forwarded-Email."""
    secret_env: Annotated[str, AfterValidator(_is_variable)] = "RETINUE_PROXY_SECRET"
    """The environment variable that holds the secret which the proxy sends with each request."""
    users: dict[str, Grant] = Field(min_length=1)
    """By name, or by a pattern such as `*@example.org`. The first that fits counts."""


class ProjectConfig(Strict):
    """The whole of `retinue.yaml`."""

    models: dict[str, ModelConfig] = {}
    mask: MaskConfig = MaskConfig()
    sandbox: SandboxConfig = SandboxConfig()
    archive: ArchiveConfig | None = None
    notifications: dict[str, ReceiverConfig] = {}
    """The receivers, by name."""
    trust_imports: bool = True
    """With `false`, an imported run starts the commands and MCP servers of its file only with `--trust`."""
    sign_in_proxy: SignInProxyConfig | None = None
    review_webhook: str | None = None
    """Short for a receiver of that name, which gets new reviews unsigned."""
    max_open_runs: int = Field(default=10_000, ge=1)
    heartbeat_timeout: Seconds = 30
    """How long a worker may go without a heartbeat before its attempts are given to another."""
    drain_timeout: Seconds = 20
    """How long a stopping worker lets calls in flight finish."""

    @property
    def receivers(self) -> dict[str, ReceiverConfig]:
        """All who get notifications, by name."""
        if not self.review_webhook:
            return self.notifications
        return {"review_webhook": ReceiverConfig(webhook=self.review_webhook, on=["review"])} | self.notifications

    @field_validator("models")
    @classmethod
    def _local_has_no_address(cls, models: dict[str, ModelConfig]) -> dict[str, ModelConfig]:
        for name, model in models.items():
            if name.partition(":")[0] == "local" and (model.base_url or model.api_key_env):
                raise ValueError(f"`{name}` is the embedded model. For an Ollama of your own, write ollama:NAME")
        return models
