"""The JSON API. Each route is a thin call of the client. Its dependencies say which role it needs."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Query
from pydantic import AfterValidator, BaseModel, ConfigDict

from retinue.types.labels import label_filter_of

RunName = Annotated[str, Path(description="A run's id, or `last`."), AfterValidator(unquote)]
Limit = Annotated[int, Query(ge=0, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**12)]


class Body(BaseModel):
    """The base of request bodies. An unknown field is refused."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


async def _labels(
    label: Annotated[list[str] | None, Query(description="Only runs with this label, as `NAME=VALUE`.")] = None,
) -> dict[str, list[str]]:
    return label_filter_of(label or ())


LabelParameters = Annotated[dict[str, list[str]], Depends(_labels)]
