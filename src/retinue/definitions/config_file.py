"""Reads a project's optional `retinue.yaml`."""

import os
import re
from pathlib import Path

from retinue.types.config import ProjectConfig
from retinue.types.errors import RetinueError

CONFIG_FILE = "retinue.yaml"

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def load_config(folder: Path) -> ProjectConfig:
    """Reads the folder's `retinue.yaml`, or returns the defaults if there is none.

    `${NAME}` is left as it is. Callers `expand` a value when they use it, so that no secret is stored with a run.
    """
    if not (folder / CONFIG_FILE).exists():
        if (folder / "retinue.yml").exists():  # ignoring it would silently drop its masks and limits
            raise RetinueError(f"retinue.yml is not read. Rename it to {CONFIG_FILE}")
        return ProjectConfig()
    from retinue.definitions.documents import Document  # late, to spare commands the YAML parser

    return Document.read(folder / CONFIG_FILE, CONFIG_FILE).validate(ProjectConfig)


def expand(text: str, *, where: str) -> str:
    """Fills in `${NAME}` and `${NAME:-default}` from the environment. As in a shell, the default also replaces ''."""

    def variable(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise RetinueError(
                f"{where}: the environment variable {name} is not set. Set it, or write ${{{name}:-a default}}"
            )
        return os.environ[name]

    return _VARIABLE.sub(variable, text)


def variables_in(text: str) -> dict[str, str]:
    """The environment's variables that `expand` would fill in, with their values."""
    return {name: os.environ[name] for name, _ in _VARIABLE.findall(text) if name in os.environ}
