"""The flags that `run`, `rerun`, `fork` and `schedule create` share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import BudgetText, NewLabels, read_labels_flag, split_pairs, user_error

if TYPE_CHECKING:
    from retinue.definitions.inputs import ParsedInput


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class InputFlags:
    """The flags that give a run's input."""

    pairs: Annotated[
        list[str] | None,
        Parameter(name="-i", json_list=False, help="One field of the input, as K=V. K=@FILE passes a file."),
    ] = None
    input: Annotated[Path | None, Parameter(name="--input", help="The input, as a JSON or YAML file.")] = None

    def read(self, schema: dict[str, Any] | None, base: Any = None) -> "ParsedInput":
        """The input and the files that it names. The flags are applied on top of `base`."""
        from retinue.definitions.inputs import read_input

        return read_input(self.pairs or (), self.input, base=base, schema=schema)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ExecutionFlags:
    """The flags of every command that starts runs. Each is passed to the client as the option of the same name."""

    model: Annotated[
        list[str] | None,
        Parameter(
            name="--model",
            json_list=False,
            help="The model for all subagents, or AGENT=MODEL for one. `default` undoes an earlier choice.",
        ),
    ] = None
    budget: BudgetText = None
    workdir: Annotated[str | None, Parameter(help="The folder to work on, in private copies.")] = None

    def options(self) -> Any:
        """The keyword options for the client."""
        by_agent = [text for text in self.model or () if "=" in text.partition(":")[0]]
        for_all = [text for text in self.model or () if text not in by_agent]
        if len(for_all) > 1:
            raise user_error(
                "--model was given twice for all subagents. For fallbacks, list them in the team's `model`."
            )
        return asdict(self) | {"model": next(iter(for_all), None), "models": split_pairs(by_agent, "AGENT=MODEL")}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StartFlags(ExecutionFlags):
    """The flags of `run` and `schedule create`."""

    labels: NewLabels = None

    def options(self) -> Any:
        """The keyword options for the client."""
        return super().options() | {"labels": read_labels_flag(self.labels)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RerunFlags(ExecutionFlags):
    """The flags of `rerun` and `fork`."""

    latest: Annotated[
        bool, Parameter(help="Take the team file and RETINUE_MODEL as they are now. Redo what they or new code change.")
    ] = False
    refresh: Annotated[bool, Parameter(help="Do `read` tools again, in case what they read has changed.")] = False
    trust: Annotated[
        bool, Parameter(help="For an imported run: let it start the commands and MCP servers that its file names.")
    ] = False


NO_INPUT_FLAGS, NO_START_FLAGS, NO_RERUN_FLAGS = InputFlags(), StartFlags(), RerunFlags()
