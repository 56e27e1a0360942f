"""What a model call costs: by the price in `retinue.yaml`, or else by the genai-prices library."""

from functools import lru_cache
from typing import Any, Protocol

from retinue.types.config import Price, ProjectConfig
from retinue.types.errors import RetinueError


class TokenUsage(Protocol):
    """A provider's count for one request. Cached tokens are among the input, and reasoning among the output."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_reasoning_tokens: int


def is_local(model: str) -> bool:
    """Whether that is a name of the embedded model, which is free."""
    return model.partition(":")[0] == "local"


def cost(config: ProjectConfig, model: str, usage: TokenUsage | None) -> float | None:
    """The dollars that a request cost, or None if the model's price is not known."""
    if model in config.models and (price := config.models[model].usd_per_million):
        return _stated_cost(price, usage) if usage else 0.0
    if is_local(model):
        return 0.0
    return _listed_cost(model, usage or _usage(input_tokens=0, output_tokens=0)) if _is_listed(model) else None


def highest_cost(config: ProjectConfig, model: str, input_tokens: int, output_tokens: int) -> float | None:
    """The most that such a request can cost. Writing to a provider's cache may be dearer than plain input."""
    plain = cost(config, model, _usage(input_tokens=input_tokens, output_tokens=output_tokens))
    if plain is None:
        return None
    caching = _usage(input_tokens=input_tokens, cache_write_tokens=input_tokens, output_tokens=output_tokens)
    return max(plain, cost(config, model, caching) or 0)


def likely_cost(config: ProjectConfig, model: str, input_tokens: int, output_tokens: int) -> float | None:
    """What such a request costs with no cache."""
    return cost(config, model, _usage(input_tokens=input_tokens, output_tokens=output_tokens))


def require_price(config: ProjectConfig, model: str) -> None:
    """Refuses a model whose price is not known, for a run or a task with a dollar budget."""
    if highest_cost(config, model, 1, 1) is None:
        raise RetinueError(
            f"A dollar budget needs the price of {model}, which is not known. Use a token budget, or state it in "
            f"retinue.yaml: models: {{'{model}': {{usd_per_million: {{input: 1.0, output: 4.0}}}}}}"
        )


def _usage(**tokens: int) -> Any:
    from genai_prices import Usage

    return Usage(**tokens)


def _stated_cost(price: Price, usage: TokenUsage) -> float:
    cached, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    cached_price = price.input if price.cached_input is None else price.cached_input
    write_price = price.input * 1.25 if price.cache_write is None else price.cache_write
    input_cost = (usage.input_tokens - cached - written) * price.input + cached * cached_price + written * write_price
    return float(input_cost + usage.output_tokens * price.output) / 1e6


def _listed_cost(model: str, usage: Any) -> float:
    from genai_prices import calc_price

    provider, _, name = model.partition(":")
    provider_id = provider.removesuffix("-chat").removesuffix("-responses")
    return float(calc_price(usage, name, provider_id=provider_id).total_price)


@lru_cache(maxsize=256)
def _is_listed(model: str) -> bool:
    try:
        _listed_cost(model, _usage(input_tokens=1))
    except LookupError:
        return False
    return True
