"""The embedded services of one project."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retinue.embedded import programs
from retinue.embedded.daemon import ServiceStatus
from retinue.embedded.ollama import LocalModel, Ollama
from retinue.embedded.postgres import Postgres
from retinue.embedded.temporal import Temporal, TemporalAddress
from retinue.types.errors import RetinueError


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Stack:
    """A project's embedded services. Each starts on first use, outlives this process, and stops only with `down`.

    `home` is the folder for their data, and `say` is given each line of progress. All methods block, and may be
    called from several threads and processes at once.
    """

    def __init__(self, home: Path, say: programs.Say = _to_stderr) -> None:
        self._home = home.expanduser().resolve()
        self._say = say
        self._postgres = Postgres(self._home, say)
        self._temporal = Temporal(self._home, say)
        self._ollama = Ollama(self._home, say)
        self._daemons = (self._postgres, self._temporal, self._ollama)

    def postgres(self) -> str:
        """Returns the URL, with its password, of the database `retinue`."""
        with self._explain_os_errors():
            self._make_home()
            return self._postgres.url()

    def temporal(self) -> TemporalAddress:
        """Returns the address of a Temporal whose namespace `default` is ready."""
        with self._explain_os_errors():
            self._make_home()
            return self._temporal.address()

    def local_model(self, source: str | None = None) -> LocalModel:
        """Serves the model in a folder or a Hugging Face repository; by default, a small one for trying out."""
        with self._explain_os_errors():
            self._make_home()
            return self._ollama.model(source)

    def program(self, name: str) -> Path:
        """Returns the path of `temporal`, `ollama`, or one of PostgreSQL's programs, such as `psql`."""
        with self._explain_os_errors():
            return programs.find(name, self._say)

    def status(self) -> list[ServiceStatus]:
        """Reports on each service. Starts, fetches and writes nothing."""
        with self._explain_os_errors():
            return [daemon.status() for daemon in self._daemons]

    def down(self) -> None:
        """Stops all services. Their data stays."""
        with self._explain_os_errors():
            for daemon in reversed(self._daemons):
                daemon.stop()

    def _make_home(self) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        ignore = self._home / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n")

    @contextmanager
    def _explain_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RetinueError(
                f"The embedded services cannot use their files: {error}. They need to write to {self._home} and "
                f"{programs.cache()}; RETINUE_HOME and RETINUE_CACHE choose other folders."
            ) from error
