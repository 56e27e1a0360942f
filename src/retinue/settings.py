"""Where a project's servers are, from its environment and its `retinue.yaml`."""

import asyncio
import math
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from retinue.audit.database import Database
from retinue.audit.masking import Masker
from retinue.audit.migrate import migrate
from retinue.audit.store import Store
from retinue.audit.vault import Vault
from retinue.model.errors import RetinueError
from retinue.teams.config_file import load_config

if TYPE_CHECKING:
    from retinue.stack import Stack


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


class Settings:
    def __init__(self, project: str | os.PathLike[str] = ".") -> None:
        self.root = Path(project).resolve()
        self.home = self.root / Path(_variable("RETINUE_HOME") or ".retinue").expanduser()
        self.task_queue = _variable("RETINUE_TASK_QUEUE") or "retinue"
        self.model = _variable("RETINUE_MODEL")
        self.database_url = _variable("RETINUE_DATABASE_URL")
        self.vault = Vault([key.strip() for key in (_variable("RETINUE_KEY") or "").split(",") if key.strip()])
        self.config = load_config(self.root)

    @cached_property
    def stack(self) -> "Stack":
        from retinue.stack import Stack

        return Stack(self.home)

    @cached_property
    def temporal(self) -> dict[str, Any]:
        """Temporal's own client configuration. Without `target_host`, the server is embedded."""
        from temporalio.envconfig import ClientConfig

        try:
            return dict(ClientConfig.load_client_connect_config())
        except RuntimeError as error:
            raise RetinueError(f"Temporal's client configuration is not valid: {error}") from None

    def temporal_options(self) -> dict[str, Any]:
        """Arguments for `Client.connect`. Starts the embedded server if need be."""
        if self.temporal.get("target_host"):
            return self.temporal
        return {"target_host": self.stack.temporal().address}

    def web_link(self, run_id: str) -> str | None:
        """The run's page in Temporal Web, if its address is known."""
        base = _variable("RETINUE_TEMPORAL_WEB")
        external = bool(self.temporal.get("target_host"))
        if not (base or external):
            base = next((service.web_url for service in self.stack.status() if service.name == "temporal"), None)
        namespace = self.temporal.get("namespace", "default") if external else "default"
        return base and f"{base.rstrip('/')}/namespaces/{namespace}/workflows/{quote(run_id, safe='')}"

    async def open_database(self, worker_id: str | None = None) -> Database:
        """Starts the embedded server if need be. A worker's connections wait for Postgres however long it takes."""
        url = self.database_url or await asyncio.to_thread(self.stack.postgres)
        return await Database.connect(url, name=worker_id or "retinue", patience=math.inf if worker_id else 10)

    async def open_store(self, worker_id: str | None = None) -> Store:
        db = await self.open_database(worker_id)
        try:
            await migrate(db, upgrade=self.database_url is None)  # nobody else looks after an embedded database
        except BaseException:
            await db.close()
            raise
        return Store(db, Masker(self.config.mask), self.vault)
