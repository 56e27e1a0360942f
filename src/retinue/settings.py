"""Where a project's servers are, from its environment and its `retinue.yaml`."""

import asyncio
import math
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import platformdirs

from retinue.definitions.config_file import load_config
from retinue.storage.database import Database
from retinue.storage.keyring import Keyring
from retinue.storage.masking import Masker
from retinue.storage.migrate import migrate
from retinue.storage.store import Store
from retinue.types.errors import RetinueError

if TYPE_CHECKING:
    from retinue.embedded import Stack


class Settings:
    """A project's configuration, from its environment and `retinue.yaml`, and the connections that it names."""

    def __init__(self, project: str | os.PathLike[str] = ".", environ: Mapping[str, str] | None = None) -> None:
        self._environ = os.environ if environ is None else environ
        self.root = Path(project).resolve()
        self.home = self.root / Path(self.variable("RETINUE_HOME") or ".retinue").expanduser()
        self.task_queue = self.variable("RETINUE_TASK_QUEUE") or "retinue"
        self.model = self.variable("RETINUE_MODEL")
        self.database_url = self.variable("RETINUE_DATABASE_URL")
        self.keyring = Keyring([key.strip() for key in (self.variable("RETINUE_KEY") or "").split(",") if key.strip()])
        self.config = load_config(self.root)
        if not (self.database_url or self.variable("RETINUE_HOME")):
            _refuse_subfolder(self.root)
        if not (self.variable("RETINUE_HOME") or _is_project(self.root)) and _is_project(user_folder()):
            self.home = user_folder() / ".retinue"  # where `retinue wrap` keeps the runs of no project
        self._opening = asyncio.Lock()
        self._opened: list[Store] = []

    def variable(self, name: str) -> str | None:
        """An environment variable. A blank one counts as not set."""
        return self._environ.get(name, "").strip() or None

    @cached_property
    def stack(self) -> "Stack":
        """The embedded Temporal and Postgres, which serve where no address is set."""
        from retinue.embedded import Stack

        return Stack(self.home)

    @cached_property
    def temporal(self) -> dict[str, Any]:
        """Temporal's own client configuration. Without `target_host`, the server is embedded."""
        from temporalio.envconfig import ClientConfig

        try:
            return dict(ClientConfig.load_client_connect_config(override_env_vars=dict(self._environ)))
        except RuntimeError as error:
            raise RetinueError(f"Temporal's client configuration is not valid: {error}") from None

    def temporal_options(self) -> dict[str, Any]:
        """Arguments for `Client.connect`. Starts the embedded server if need be."""
        if self.temporal.get("target_host"):
            return self.temporal
        return {"target_host": self.stack.temporal().address}

    def web_link(self, run_id: str) -> str | None:
        """The run's page in Temporal Web, if its address is known."""
        base = self.variable("RETINUE_TEMPORAL_WEB")
        external = bool(self.temporal.get("target_host"))
        if not (base or external):
            base = next((service.web_url for service in self.stack.status() if service.name == "temporal"), None)
        namespace = self.temporal.get("namespace", "default") if external else "default"
        return base and f"{base.rstrip('/')}/namespaces/{namespace}/workflows/{quote(run_id, safe='')}"

    def new_store(self, worker_id: str | None = None) -> Store:
        """Not yet connected. A worker's connections wait for Postgres however long it takes."""
        return Store(
            Database(worker_id or "retinue", math.inf if worker_id else 10), Masker(self.config.mask), self.keyring
        )

    async def open(self, store: Store, *, upgrade: bool = False) -> list[str]:
        """Connects, once, starting the embedded server if need be. Returns the migrations that it applied."""
        async with self._opening:
            if store in self._opened:
                return []
            await store.db.open(self.database_url or await asyncio.to_thread(self.stack.postgres))
            # Nobody else looks after an embedded database.
            applied = await migrate(store.db, upgrade=upgrade or self.database_url is None)
            self._opened.append(store)
            return applied


def user_folder() -> Path:
    """The user's own data folder. Once `retinue wrap` has made it, it serves wherever there is no project."""
    return platformdirs.user_data_path("retinue")


def folder_for_wrap() -> Path:
    """The project that the current folder is, or is in. With none, the current folder, on the user's own data."""
    here = Path.cwd()
    if not (_is_project(here) or _enclosing_project(here) or os.environ.get("RETINUE_HOME", "").strip()):
        (user_folder() / ".retinue").mkdir(parents=True, exist_ok=True, mode=0o700)
    return _enclosing_project(here) or here


def _is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("retinue.yaml", "workflows", ".retinue"))


def _enclosing_project(folder: Path) -> Path | None:
    for parent in () if _is_project(folder) else folder.parents:
        if (parent / "workflows").is_dir() and any((parent / n).exists() for n in ("retinue.yaml", ".retinue")):
            return parent
    return None


def _refuse_subfolder(folder: Path) -> None:
    """There, a command would start servers of its own, and find no runs."""
    if project := _enclosing_project(folder):
        raise RetinueError(f"This folder is inside the project {project}. Run the command there.")


def temporal_options(project: str | os.PathLike[str] = ".") -> dict[str, Any]:
    """Arguments for Temporal's `Client.connect`: its usual settings, or else those of the embedded server."""
    return Settings(project).temporal_options()
