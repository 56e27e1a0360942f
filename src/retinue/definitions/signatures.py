"""What Retinue reads off a user's function: its parameters as JSON, and a digest of its source."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, ValidationError, with_config

from retinue.types.errors import RetinueError, field_errors
from retinue.types.values import Json, adapter, fingerprint, from_json, to_json


class BadInput(RetinueError):
    """A value does not fit the parameter it is meant for. Trying again cannot help."""


def parse(annotation: Any, value: Json, what: str) -> Any:
    """Converts JSON data to the type, or raises `BadInput` with a message that calls the value `what`."""
    try:
        return from_json(annotation, value)
    except ValidationError as error:
        raise BadInput(f"{what} is not valid: {field_errors(error)}") from None


def json_schema(annotation: Any) -> dict[str, Json] | None:
    """Returns the type's JSON Schema, or None if the type admits anything or has no schema."""
    try:
        return adapter(annotation).json_schema(by_alias=False) or None
    except PydanticUserError:
        return None


def parse_definition(function: Callable[..., Any]) -> ast.stmt | None:
    """Returns the statement that defines the function, or None if it has no source of its own."""
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):  # built in, made at run time, or a lambda amid other code
        return None


def source_digest(function: Callable[..., Any]) -> str:
    """Returns a digest of the function's source, without its comments, layout and decorators.

    So a new timeout in a decorator does not stop finished tasks being reused.
    """
    if (definition := parse_definition(function)) is None:
        return fingerprint(getattr(function, "__qualname__", type(function).__qualname__))
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        definition.decorator_list = []
    return fingerprint(ast.unparse(definition))


class Signature:
    """Describes a user's function, and turns JSON input into its arguments.

    `context` is the class name, `Task` or `Run`, of a first parameter that Retinue fills in if the function has it.
    """

    def __init__(self, function: Callable[..., Any], context: str | None = None) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self._signature = inspect.signature(function)
        parameters = list(self._signature.parameters.values())
        self.takes_context = bool(context and parameters and _is_context(parameters[0], context))
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        self.parameters = [found for found in parameters[self.takes_context :] if found.kind not in variadic]
        self._rest = next((found.name for found in parameters if found.kind is found.VAR_KEYWORD), None)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @property
    def returns(self) -> Any:
        """The function's return type, or `Any`."""
        return self._hints.get("return", Any)

    @cached_property
    def fields(self) -> Any:
        """The parameters as one type: an object with a field for each."""
        from typing import NotRequired

        from typing_extensions import TypedDict

        hints = {found.name: self._hints.get(found.name, Any) for found in self.parameters}
        optional = {found.name for found in self.parameters if found.default is not found.empty}
        shape: Any = TypedDict(  # type: ignore[misc]
            "Arguments", {name: NotRequired[hint] if name in optional else hint for name, hint in hints.items()}
        )
        return with_config(ConfigDict(extra="allow" if self._rest else "forbid", val_json_bytes="base64"))(shape)

    @property
    def input_type(self) -> Any:
        """The type of the function's input. One parameter takes the whole input; several take its fields."""
        if len(self.parameters) > 1:
            return self.fields
        return self._hints.get(self.parameters[0].name, Any) if self.parameters else Any

    @cached_property
    def takes_fields(self) -> bool:
        """Whether an object that is given as input holds the parameters by name, as `-i K=V` gives them."""
        if len(self.parameters) != 1:
            return bool(self.parameters)
        schema = json_schema(self.input_type) or {}
        return all(one.get("type", "object") != "object" for one in schema.get("anyOf", [schema]))

    def arguments(self, value: Json, what: str) -> dict[str, Any]:
        """Converts the input to the function's arguments, by name, or raises `BadInput`."""
        if len(self.parameters) > 1 or (isinstance(value, dict) and self.takes_fields):
            return dict(parse(self.fields, value, what))
        return {found.name: parse(self.input_type, value, what) for found in self.parameters}

    def name_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Json]:
        """Converts the arguments of a Python call to JSON data, by parameter name."""
        named = dict(self._signature.bind(*args, **kwargs).arguments)
        named |= named.pop(self._rest, {}) if self._rest else {}
        return {name: to_json(value) for name, value in named.items()}

    def call_with_input(self, context: object, value: Json, what: str) -> Callable[[], Any]:
        """Checks the input now, and returns a function of no arguments that makes the call."""
        return self.call_with_fields(self.arguments(value, what), *[context] * self.takes_context)

    def call_with_fields(self, named: dict[str, Any], *first: object) -> Callable[[], Any]:
        """Returns a function of no arguments that makes the call with `first` and then the `named` arguments."""
        named = dict(named)
        positional = [named.pop(p.name) for p in self.parameters if p.kind is p.POSITIONAL_ONLY and p.name in named]
        return lambda: self.function(*first, *positional, **named)


def _is_context(parameter: inspect.Parameter, context: str) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name == context.lower()
    if isinstance(parameter.annotation, str):
        return parameter.annotation in (context, f"retinue.{context}")
    annotation = parameter.annotation
    return getattr(annotation, "__name__", "") == context and annotation.__module__.startswith("retinue.")
