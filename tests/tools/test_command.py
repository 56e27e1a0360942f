import asyncio
import os
import sys

import psutil
import pytest

from retinue.tools import processes as command
from retinue.tools.processes import CommandResult, run_command
from retinue.types.errors import RetinueError, ToolError

ENV = {"PATH": os.environ["PATH"], "GREETING": "hello"}
STUBBORN = "trap '' TERM; sleep 300 & echo $! > pid.new; mv pid.new pid; wait"


@pytest.fixture
def sh(tmp_path):
    return lambda script, stdin=b"": run_command(["sh", "-c", script], stdin, cwd=tmp_path, env=ENV)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def gone(folder):
    try:
        return psutil.Process(int((folder / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_streams_and_exit_code(sh):
    text = "你好" * 200_000
    assert await sh("cat; echo $GREETING >&2; exit 3", text.encode()) == CommandResult(3, text, "hello\n")


async def test_no_shell(tmp_path):
    assert (await run_command(["echo", "$GREETING; *"], b"", cwd=tmp_path, env=ENV)).stdout == "$GREETING; *\n"


async def test_unread_input(sh):
    assert await sh("echo done", bytes(5_000_000)) == CommandResult(0, "done\n", "")


async def test_cannot_start(tmp_path):
    with pytest.raises(ToolError, match=r"cannot start '\./absent'"):
        await run_command(["./absent"], b"", cwd=tmp_path, env=ENV)


async def test_endless_output(sh):
    with pytest.raises(RetinueError, match="wrote more than 32 MiB"):
        await sh("yes")


async def test_background_child_ends_with_the_program(sh, tmp_path):
    assert await sh("sleep 300 & echo $! > pid; echo done") == CommandResult(0, "done\n", "")
    await until(lambda: gone(tmp_path))


async def test_cancel_asks_first(sh, tmp_path):
    running = asyncio.create_task(sh("trap 'touch asked; exit' TERM; touch ready; while :; do sleep 0.05; done"))
    await until((tmp_path / "ready").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (tmp_path / "asked").exists()


async def test_cancel_ends_a_group_that_ignores_it(sh, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "GRACE_SECONDS", 0.1)
    running = asyncio.create_task(sh(STUBBORN, bytes(5_000_000)))
    await until((tmp_path / "pid").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: gone(tmp_path))


async def test_group_ends_when_the_worker_is_killed(tmp_path):
    code = (
        "import asyncio, os, sys; from retinue.tools.processes import run_command;"
        "asyncio.run(run_command(['sh', '-c', sys.argv[1]], b'go\\n', cwd='.', env=os.environ))"
    )
    worker = await asyncio.create_subprocess_exec(sys.executable, "-c", code, f"read _; {STUBBORN}", cwd=tmp_path)
    await until((tmp_path / "pid").exists)
    assert not gone(tmp_path)
    worker.kill()
    await worker.wait()
    await until(lambda: gone(tmp_path))
