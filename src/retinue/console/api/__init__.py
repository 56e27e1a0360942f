"""The JSON API. Each route is a thin call of the client. Its dependencies say which role it needs."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Path, Query
from pydantic import AfterValidator, BaseModel, ConfigDict

RunName = Annotated[str, Path(description="A run's id, or `last`."), AfterValidator(unquote)]
Limit = Annotated[int, Query(ge=0, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**12)]


class Body(BaseModel):
    """The base of request bodies. An unknown field is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
