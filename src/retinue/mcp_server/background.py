"""Keeps a run going where no worker is alive, with a worker that outlives the server and its client."""

import subprocess
import sys
import time

from retinue.inspection.views import RunStatus
from retinue.settings import Settings

_RESTART_SECONDS = 10


class BackgroundWorker:
    """Starts `retinue worker --until-idle` in a session of its own, so that stopping the server leaves it running."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._log = settings.home / "worker" / "log"
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0

    def ensure(self, run: RunStatus) -> None:
        """Starts one if the run is open, nothing serves it, and none is on its way."""
        if run.ended_at or run.workers or run.task_queue != self._settings.task_queue:
            return
        if self._process and self._process.poll() is None:
            return
        if self.problem and time.monotonic() - self._started_at < _RESTART_SECONDS:
            return
        self._log.parent.mkdir(parents=True, exist_ok=True)
        (self._log.parent / ".gitignore").write_text("*\n")
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "retinue", "worker", "--until-idle"],
                cwd=self._settings.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started_at = time.monotonic()

    @property
    def problem(self) -> str | None:
        """Says so if the last one ended badly."""
        if self._process and self._process.poll():
            return f"The worker that was started for it has stopped. Its log is {self._log}."
        return None
