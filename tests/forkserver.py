"""Starts `retinue` commands in milliseconds, by forking a process that has already imported the heavy libraries.

Each command is still a process of its own, with its own folder, environment, streams, signals and exit status.
The server only imports. It starts no thread, event loop or Temporal runtime, because a fork would not carry them over.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module

_ADDRESS_VARIABLE = "TESTS_FORK_SERVER"

# Nothing here may read the environment or look at the terminal when it is imported, as `retinue.cli.output` does.
_PACKAGES = ("agents", "client", "definitions", "inspection", "integrity", "journal", "orchestration", "tasks", "tools")
_MODULES = (
    "retinue.cli", "retinue.embedded", "retinue.worker.plugin", "fastapi", "genai_prices.data",
    "openai.resources.chat", "pydantic_ai.models.openai", "pydantic_ai.providers.openai",
    "rich.console", "rich.live", "rich.table", "temporalio.envconfig", "uvicorn",
)  # fmt: skip


def ensure_server():
    """Returns the address of the server, and starts one unless this process or its parent has done so."""
    if _ADDRESS_VARIABLE not in os.environ:
        folder = tempfile.mkdtemp(prefix="forks-")  # pytest's own paths can be too long for a socket
        address = f"{folder}/socket"
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            command = [sys.executable, __file__, str(listener.fileno())]
            server = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=[listener.fileno()]
            )
        atexit.register(shutil.rmtree, folder)
        atexit.register(server.kill)
        os.environ[_ADDRESS_VARIABLE] = address
    return os.environ[_ADDRESS_VARIABLE]


class ForkedCommand:
    """`python -m retinue ARGS`, with the methods of `subprocess.Popen` that the tests use.

    The streams are files or descriptors, and by default the null device. `constants` gives new values to Retinue's
    module constants by name, so that a test can cross a limit with little work.
    """

    def __init__(self, args, *, cwd, env, stdin=None, stdout=None, stderr=None, constants=None):
        self.args, self.returncode = [str(arg) for arg in args], None
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(ensure_server())
        with open(os.devnull, "r+b") as null:
            streams = [null if stream is None else stream for stream in (stdin, stdout, stderr)]
            socket.send_fds(self._connection, [b"\n"], [s if isinstance(s, int) else s.fileno() for s in streams])
            request = {"args": self.args, "cwd": str(cwd), "env": dict(env), "constants": constants or {}}
            self._connection.sendall(json.dumps(request).encode() + b"\n")
            self.pid = self._receive_number()

    def _receive_number(self):
        data = self._connection.recv(4, socket.MSG_WAITALL)
        assert data, "The fork server has ended. Its error is on pytest's stderr."
        return int.from_bytes(data, signed=True)

    def _collect(self, timeout):
        if self.returncode is None and select.select([self._connection], [], [], timeout)[0]:
            self.returncode = self._receive_number()
            self._connection.close()
        return self.returncode

    def poll(self):
        return self._collect(0)

    def wait(self, timeout=None):
        if self._collect(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _preload():
    for name in _PACKAGES:
        package = import_module(f"retinue.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "mcp" not in module.name:  # it installs an import hook, which most workers run without
                import_module(module.name)
    for name in _MODULES:
        import_module(name)
    assert threading.active_count() == 1, "An import started a thread, so this process cannot be forked safely."
    gc.collect()
    gc.freeze()  # otherwise each child's first collection would copy all of the shared memory


def _serve(listener):
    """Forks a watcher for each connection. Returns only in a command's own process, with its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the system then reaps the watchers
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _fork_command(connection)
        connection.close()
    os._exit(0)


def _fork_command(connection):
    """Returns the request in the command's process. The watcher stays behind, to report the pid and the exit status."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
    if (pid := os.fork()) == 0:
        connection.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        return request

    def kill_when_abandoned():
        with suppress(OSError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    try:
        for stream in streams:
            os.close(stream)
        connection.sendall(pid.to_bytes(4, signed=True))
        threading.Thread(target=kill_when_abandoned).start()
        connection.sendall(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def _run(args, cwd, env, constants):
    """Makes this process look freshly started, and runs the command."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[0], sys.argv[1:] = cwd, args
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    ours = [module for name, module in sys.modules.items() if name.startswith("retinue.")]
    for name, value in constants.items():
        owners = [module for module in ours if name in vars(module)]
        assert owners, f"Retinue has no constant {name}."
        for module in owners:
            setattr(module, name, value)
    runpy.run_module("retinue", run_name="__main__", alter_sys=True)


def _exit_without_teardown(status):
    """Taking thousands of modules apart would cost more than most commands do."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _preload()  # with no argument that is all, which leaves the libraries' bytecode compiled
    if sys.argv[1:]:
        try:
            _run(**_serve(socket.socket(fileno=int(sys.argv[1]))))
        except SystemExit as end:
            atexit.register(_exit_without_teardown, end.code)
