"""What all views share."""

from pydantic import BaseModel, ConfigDict


class View(BaseModel):
    """The base of everything that the client returns. A field's docstring becomes its description in the API."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Usage(View):
    """Tokens and their cost."""

    input_tokens: int
    cached_tokens: int = 0
    """The part of the input that providers read from their prompt cache."""
    output_tokens: int
    total_tokens: int
    usd: float
    """Calls of a model with no known price count as 0."""
