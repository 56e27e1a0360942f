"""`settings:`, which tell a model how to answer. The names and meanings are pydantic-ai's."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema

from retinue.types.errors import suggest
from retinue.types.values import Json

PROVIDER_SETTINGS = {
    "anthropic": "anthropic.AnthropicModelSettings",
    "bedrock": "bedrock.BedrockModelSettings",
    "cerebras": "cerebras.CerebrasModelSettings",
    "cohere": "cohere.CohereModelSettings",
    "google_interactions": "google_interactions.GoogleInteractionsModelSettings",
    "google": "google.GoogleModelSettings",
    "groq": "groq.GroqModelSettings",
    "mistral": "mistral.MistralModelSettings",
    "openai": "openai.OpenAIResponsesModelSettings",
    "openrouter": "openrouter.OpenRouterModelSettings",
    "snowflake": "snowflake.SnowflakeModelSettings",
    "xai": "xai.XaiModelSettings",
    "zai": "zai.ZaiModelSettings",
}
"""A provider's own settings start with its name. This says where in `pydantic_ai.models` they are listed."""

_DELIVERY_ONLY = ("max_tokens", "timeout", "request_timeout", "first_event_timeout", "extra_headers")
"""These cannot change an answer that is accepted. One that `max_tokens` cuts off is refused."""

_ADVICE = {
    "max_retries": "Give `max_retries` to the agent itself, beside `settings`",
    "effort": "Write `thinking: high`, or another level",
    "reasoning_effort": "Write `thinking: high`, or another level",
    "max_completion_tokens": "Write `max_tokens`, which is sent under the name that the provider takes",
    "max_output_tokens": "Write `max_tokens`, which is sent under the name that the provider takes",
    "stop": "Write `stop_sequences`",
}
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_RETENTIONS = ("5m", "30m", "1h", "12h")


def _flag_or(choices: tuple[str, ...], *, or_mapping: bool = False) -> AfterValidator:
    """Checks a union by hand, since pydantic would report one mistake once for each of its members."""

    def check(value: Json) -> Json:
        if not (isinstance(value, bool) or value in choices or (or_mapping and isinstance(value, dict))):
            raise ValueError(f"should be true, false or one of {', '.join(choices)}")
        return value

    return AfterValidator(check)


class _CommonSettings(BaseModel):
    """How a model is to answer. A provider's own settings, such as `anthropic_thinking`, go here too."""

    model_config = ConfigDict(title="Model settings", defer_build=True, allow_inf_nan=False)

    max_tokens: int = Field(default=0, ge=1)
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=0, ge=0, le=1)
    top_k: int = 0
    seed: int = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: dict[str, int] = {}
    stop_sequences: list[str] = []
    thinking: Annotated[Json, _flag_or(_EFFORTS), WithJsonSchema({"enum": [True, False, *_EFFORTS]})] = None
    thinking_summary: bool = False
    citations: bool = False
    parallel_tool_calls: bool = False
    tool_choice: Literal["auto", "none"] = "auto"  # an agent that must call a tool in every turn could never answer
    framing_announcement: Literal["always", "when_needed", "never"] = "when_needed"
    cache: Annotated[Json, _flag_or(_RETENTIONS, or_mapping=True)] = None
    service_tier: Literal["auto", "default", "flex", "priority"] = "auto"
    timeout: float = Field(default=0, gt=0)
    request_timeout: float = Field(default=0, gt=0)
    first_event_timeout: float = Field(default=0, gt=0)
    extra_headers: dict[str, str] = {}
    extra_body: dict[str, Json] = {}


def provider_of(setting: str) -> str | None:
    """The provider whose own setting that is, or None for one that all have."""
    return next((provider for provider in PROVIDER_SETTINGS if setting.startswith(f"{provider}_")), None)


def _checked(settings: dict[str, Json]) -> dict[str, Json]:
    for name in settings:
        if name not in _CommonSettings.model_fields and not provider_of(name):
            hint = f" {_ADVICE[name]}" if name in _ADVICE else suggest(name, _CommonSettings.model_fields)
            raise ValueError(f"unknown setting '{name}'.{hint}")
    # The defaults above only make the keys optional. A setting that is not given is not sent.
    return settings | _CommonSettings.model_validate(settings).model_dump(exclude_unset=True)


def settings_json_schema() -> dict[str, Any]:
    """The JSON Schema of `settings:`, for editors."""
    schema = _CommonSettings.model_json_schema()
    for setting in schema["properties"].values():
        del setting["default"]
    return schema | {"patternProperties": {f"^({'|'.join(PROVIDER_SETTINGS)})_": {}}, "additionalProperties": False}


ModelSettings = Annotated[dict[str, Json], AfterValidator(_checked)]


def shaping_answers(settings: dict[str, Json]) -> dict[str, Json]:
    """Those of the settings that bear on what a model says, and not only on its price or its speed."""
    return {
        name: value
        for name, value in sorted(settings.items())
        if name not in _DELIVERY_ONLY and "cache" not in name.split("_") and not name.endswith("service_tier")
    }
