"""`@team`: an async function that is a Temporal workflow."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict, Unpack, overload

from pydantic import ValidationError

from retinue.definitions.provider_settings import find_unknown_setting
from retinue.definitions.signatures import Signature, json_schema, source_digest
from retinue.definitions.subagents import check_name
from retinue.types.errors import RetinueError, field_errors
from retinue.types.options import TeamOptions
from retinue.types.specs import TeamSpec

TeamFunction = Callable[..., Awaitable[Any]]


class TeamKeywords(TypedDict, total=False):
    """The keyword arguments of `@team`."""

    name: str
    description: str
    model: str | Sequence[str]
    settings: dict[str, Any]
    concurrency: int
    budget: dict[str, float]
    delegation: dict[str, int]
    allow: dict[str, list[str]]
    workdir: str | dict[str, Any]
    effect_keys: dict[str, str | dict[str, str]]
    labels: dict[str, str]
    teams: "Sequence[str | PythonTeam]"


class PythonTeam:
    """What `@team` returns. Start it by its name, or pass it to `Run.call`, `Run.map` or `Task.delegate`."""

    def __init__(self, function: TeamFunction, given: TeamKeywords) -> None:
        rest: dict[str, Any] = dict(given)
        self.name = check_name(rest.pop("name", function.__name__), "team")
        self._signature = Signature(function, "Run")
        if not (self._signature.is_async and self._signature.takes_context):
            raise RetinueError(f"team {self.name}: write it as `async def {function.__name__}(run: Run, ...)`.")
        self._teams: list[str] = [getattr(other, "name", other) for other in rest.pop("teams", ())]
        rest.setdefault("description", (inspect.getdoc(function) or "").split("\n\n")[0])
        try:
            self._options = TeamOptions(**rest)
        except ValidationError as error:
            raise RetinueError(f"team {self.name}: {field_errors(error)}") from None

    @property
    def _output_type(self) -> Any:
        """The Python type that its output is converted back to."""
        return self._signature.returns

    def _build_spec(self, source: str, module: str, attribute: str) -> TeamSpec:
        signature = self._signature
        if unknown := find_unknown_setting(self._options.settings):
            raise RetinueError(f"team {self.name}: {unknown[1]}")
        return TeamSpec(
            **dict(self._options),
            name=self.name,
            source=source,
            module=module,
            function=attribute,
            code=source_digest(signature.function),
            input=json_schema(signature.fields if signature.takes_fields else signature.input_type),
        )


@overload
def team(function: TeamFunction, /) -> PythonTeam: ...
@overload
def team(**options: Unpack[TeamKeywords]) -> Callable[[TeamFunction], PythonTeam]: ...
def team(function: Any = None, /, **options: Unpack[TeamKeywords]) -> Any:
    """Makes an async function a team: a Temporal workflow whose type is the team's name.

    The function is workflow code, so it must be deterministic. Files, clocks and randomness belong in tools.

    It takes the options of a team file, and also:
        teams: The teams that it calls by a name that it computes. Those that its code names are found without this.
    """
    return (lambda decorated: PythonTeam(decorated, options)) if function is None else PythonTeam(function, options)
