"""Runs a command under bubblewrap, where it can write only in its working directory and sees little else."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from retinue.definitions.config_file import CONFIG_FILE, expand
from retinue.embedded import programs
from retinue.settings import Settings
from retinue.types.errors import RetinueError
from retinue.types.files import MOUNT_POINT
from retinue.types.options import WorkdirOptions

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SYSTEM_SETTINGS = ("alternatives", "ld.so.cache", "os-release", "mime.types", "ssl/certs", "ssl/openssl.cnf")
_NETWORK_SETTINGS = ("resolv.conf", "hosts", "pki/tls/certs", "pki/ca-trust")
_OWN_SETTINGS = {
    "passwd": "agent:x:1000:1000::/tmp:/bin/sh\n",
    "group": "agent:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
_VARIABLES = {
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",  # Python would take a file that is edited twice in a second for unchanged
}
_TMP_BYTES = 2**30

# The shell is the namespace's first process. So when it ends, the kernel ends all others before bubblewrap returns.
_FIRST_PROCESS = 'ulimit -c 0; ulimit -u "$0" 2>/dev/null || ulimit -p "$0"; "$@"; exit $?'


@dataclass(frozen=True)
class Invocation:
    """How to start a command."""

    argv: list[str]
    cwd: Path
    env: Mapping[str, str]


class Sandbox:
    """The worker's way to confine commands, if it has one."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        """`folder` is the worker's own, and holds all of its working directories."""
        self._settings, self._folder = settings, folder
        self._program: str | None = None
        self._is_checked = False
        self._checking = asyncio.Lock()

    async def confines(self) -> bool:
        """False if no sandbox can run here and the project accepts that. If it does not, this raises."""
        async with self._checking:
            if not self._is_checked:
                try:
                    self._program = await asyncio.to_thread(self._find_program)
                except RetinueError as error:
                    if self._settings.config.sandbox.required:
                        raise RetinueError(
                            f"No sandbox can run on this worker. {error}\nTo run commands without one, with all the "
                            f"rights of the worker, write `sandbox: {{required: false}}` in {CONFIG_FILE}."
                        ) from None
                self._is_checked = True
        return self._program is not None

    def _find_program(self) -> str:
        """The system's own comes first, because Ubuntu lets no other make the namespaces."""
        if sys.platform != "linux":
            raise RetinueError("bubblewrap needs Linux.")
        for name, text in _OWN_SETTINGS.items():
            (self._folder / name).write_text(text)
        if (installed := shutil.which("bwrap")) and not self._problem(installed):
            return installed
        fetched = str(programs.find("bwrap", lambda line: None))
        if problem := self._problem(fetched):
            raise RetinueError(f"bubblewrap says: {problem}")
        return fetched

    def _problem(self, program: str) -> str | None:
        done = subprocess.run([program, *self._walls(network=False), "/bin/sh", "-c", ":"], capture_output=True, env={})
        return (done.stderr.decode(errors="replace").strip() or "it failed") if done.returncode else None

    def _walls(self, *, network: bool, keep_network_namespace: bool = False) -> list[str]:
        walls = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        walls += ["--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "sandbox"]
        walls += ["--uid", "1000", "--gid", "1000", *(["--share-net"] if network or keep_network_namespace else [])]
        for path in _SYSTEM_FOLDERS:
            walls += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
        for private in sorted({self._settings.root, self._settings.home, Path.home(), self._folder}):
            if private.is_dir() and private.resolve().is_relative_to("/usr"):  # as /usr/src/app in a container
                walls += ["--size", "4096", "--tmpfs", str(private.resolve())]
        sources = {name: str(self._folder / name) for name in _OWN_SETTINGS}
        sources |= {name: f"/etc/{name}" for name in (*_SYSTEM_SETTINGS, *(_NETWORK_SETTINGS if network else ()))}
        for name, source in sources.items():
            walls += ["--ro-bind-try", source, f"/etc/{name}"]
        walls += ["--proc", "/proc", "--dev", "/dev"]
        for path in ("/tmp", "/dev/shm"):
            walls += ["--size", str(_TMP_BYTES), "--tmpfs", path]
        return walls

    def invocation(
        self,
        argv: Sequence[str],
        folder: Path,
        options: WorkdirOptions,
        *,
        network: bool,
        git_folder: Path,
        env: Mapping[str, str],
        keep_network_namespace: bool = False,
    ) -> Invocation:
        """How to run `argv` in a working directory. `confines` must have been asked.

        Set `keep_network_namespace` if the caller starts it in a network namespace that it has made for it.
        """
        mounts = [self._mount(text) for text in options.mounts]
        path = [str(mount / "bin") for mount in mounts if (mount / "bin").is_dir()]
        own = {name: expand(value, where=f"The workdir's env.{name}") for name, value in options.env.items()}
        if self._program is None:
            path += os.get_exec_path()
            git = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
            variables = _VARIABLES | git | {"PATH": os.pathsep.join(path), "HOME": str(folder.parent)}
            return Invocation(list(argv), folder, {**variables, **own, **env})

        walls = self._walls(network=network, keep_network_namespace=keep_network_namespace)
        for mount in mounts:
            walls += ["--ro-bind", str(mount), str(mount)]
        walls += ["--bind", str(folder), MOUNT_POINT, "--ro-bind", str(git_folder), f"{MOUNT_POINT}/.git"]
        walls += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", MOUNT_POINT]
        # As arguments these could be read in `ps`. So bubblewrap is given them, and passes its environment on.
        variables = _VARIABLES | {"PATH": ":".join([*path, *_PATH]), "HOME": "/tmp", "USER": "agent"}
        first = ["/bin/sh", "-c", _FIRST_PROCESS, str(self._settings.config.sandbox.processes)]
        return Invocation([self._program, *walls, "--", *first, *argv], self._folder, {**variables, **own, **env})

    def _mount(self, text: str) -> Path:
        path = Path(
            os.path.abspath(self._settings.root / os.path.expanduser(expand(text, where="The workdir's mounts")))
        )
        if not path.exists():
            raise RetinueError(f"The workdir's mount {text} does not exist on this worker.")
        return path

    def own_network(self, invocation: Invocation, launcher: Sequence[str]) -> Invocation:
        """Starts it through `launcher`, which sees the host's files, in a network namespace with only loopback."""
        assert self._program
        outer = [self._program, "--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", "--"]
        return Invocation([*outer, *launcher, *invocation.argv], invocation.cwd, invocation.env)
