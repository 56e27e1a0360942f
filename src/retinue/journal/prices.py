"""What a model call costs: by the price in `retinue.yaml`, or else by genai-prices."""

from functools import lru_cache
from typing import Any

from retinue.types.config import Price, ProjectConfig
from retinue.types.errors import RetinueError


def is_local(model: str) -> bool:
    return model.partition(":")[0] == "local"


def cost(config: ProjectConfig, model: str, usage: Any) -> float | None:
    """Dollars, or None if no price is known. Cached tokens are among the input, and reasoning among the output."""
    if model in config.models and (price := config.models[model].usd_per_million):
        return _stated(price, usage)
    if is_local(model):
        return 0.0
    return _listed(model, usage) if _is_listed(model) else None


def most(config: ProjectConfig, model: str, input_tokens: int, output_tokens: int) -> float | None:
    """The most that such a call can cost: writing to a provider's cache may be dearer than plain input."""
    from genai_prices import Usage

    plain = cost(config, model, Usage(input_tokens=input_tokens, output_tokens=output_tokens))
    caching = Usage(input_tokens=input_tokens, cache_write_tokens=input_tokens, output_tokens=output_tokens)
    return None if plain is None else max(plain, cost(config, model, caching) or 0)


def require_price(config: ProjectConfig, model: str) -> None:
    if most(config, model, 1, 1) is None:
        raise RetinueError(
            f"A dollar budget needs the price of {model}, which is not known. Use a token budget, or state it in "
            f"retinue.yaml: models: {{'{model}': {{usd_per_million: {{input: 1.0, output: 4.0}}}}}}"
        )


def _stated(price: Price, usage: Any) -> float:
    cached = usage.cache_read_tokens or 0
    for_cached = price.input if price.cached_input is None else price.cached_input
    return (
        float((usage.input_tokens - cached) * price.input + cached * for_cached + usage.output_tokens * price.output)
        / 1e6
    )


def _listed(model: str, usage: Any) -> float:
    from genai_prices import calc_price

    provider, _, name = model.partition(":")
    return float(
        calc_price(usage, name, provider_id=provider.removesuffix("-chat").removesuffix("-responses")).total_price
    )


@lru_cache(maxsize=256)
def _is_listed(model: str) -> bool:
    from genai_prices import Usage

    try:
        _listed(model, Usage(input_tokens=1))
    except LookupError:
        return False
    return True
