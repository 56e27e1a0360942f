"""Names that are stored but come from the name of a method, class or module, so that a rename would change them."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace

import pytest
from lab import by_key, open_lab
from temporalio import activity
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

import retinue
from retinue.testing import Call, Reply

FAILURES = """
import asyncio

from pydantic_ai import Agent, ModelRetry
from temporalio.exceptions import ApplicationError

from retinue import RetinueError, Task, ToolError, subagent, tool


@tool(effect="read")
def declines() -> str:
    raise ToolError("no")


@subagent(max_retries=0)
async def fails(task: Task, how: str) -> str:
    match how:
        case "RetinueError":
            raise RetinueError("no")
        case "NotFound":
            await task.delegate("nobody", 1)
        case "TooLarge":
            return "x" * 2**25
        case "ToolError":
            await task.call(declines)
        case "TaskFailed":
            await task.delegate(fails, "ValueError")
        case "ValidationError":
            return 1
        case "TheirOwnType":
            raise ApplicationError("no", type=how)
    raise ValueError("no")


@subagent(max_retries=0)
async def raises_through(files: list[str]):
    error = ValueError("no")
    error.add_note("".join(f'  File "{file}", line 1, in work\\n' for file in files))
    raise error


@subagent(max_retries=0, timeout="50ms")
async def hangs():
    await asyncio.sleep(60)


_agent = Agent(name="breaks")


@_agent.tool_plain
def times_out() -> str:
    raise ModelRetry("Timed out after 1 second")


@_agent.tool_plain
def retries() -> str:
    raise ModelRetry("again")


breaks = subagent(_agent, max_retries=0)
"""
TEAM = """
concurrency: 20
agents:
  - fails
  - hangs
  - {name: exits, command: ["false"], effect: read, max_retries: 0}
  - {name: model, tools: [declines], output: {type: integer}, max_retries: 0, max_turns: 8}
steps:
  - {id: python, agent: fails, for_each: "${{ input.python }}", key: "${{ item }}", on_failure: continue}
  - {id: model, agent: model, for_each: "${{ input.model }}", key: "${{ item }}", on_failure: continue}
  - {id: BadInput, agent: fails, input: {how: [1]}, on_failure: continue}
  - {id: CommandFailed, agent: exits, on_failure: continue}
  - {id: timeout, agent: hangs, on_failure: continue}
  - {id: skipped, agent: hangs, when: false}
  - {id: rejected, agent: model, input: rejected, review: {deadline: 1ms}, on_failure: continue}
"""
OF_PYTHON = ["RetinueError", "NotFound", "TooLarge", "ToolError", "TaskFailed", "ValidationError", "TheirOwnType"]
MODEL_ANSWERS = {
    "UnusableAnswer": Reply(
        body={
            "id": "1", "object": "chat.completion", "created": 1, "model": "scripted",
            "choices": [{"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "stop"}],
        }
    ),
    "ModelAuthenticationError": Reply(401),
    "max_turns": Call("declines"),
}  # fmt: skip

RELEASED_FOLDERS = {"execution", "orchestration", "teams", "model", "audit"}
"""Their frames are in the tracebacks that 0.1.0 stored."""
OUTSIDE_TASKS = {"cli", "client", "console", "embedded", "inspection", "integrity", "mcp_server", "testing", "worker"}
"""No traceback of a task or a team passes through these."""


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with open_lab(folder, retinue_servers, source=folder, files={"activities/failures.py": FAILURES}) as lab:
        (folder / "workflows").mkdir()
        lab.start_worker()
        yield lab


@pytest.fixture
def worker_config(tmp_path):
    plugin = retinue.Plugin(tmp_path)
    client = SimpleNamespace(data_converter=plugin.data_converter)
    return plugin.configure_worker({"client": client, "task_queue": "q", "workflow_runner": SandboxedWorkflowRunner()})


def test_activity_names(worker_config):
    names = {activity._Definition.must_from_callable(function).name for function in worker_config["activities"]}
    local = {f"retinue.{name}" for name in ("open", "dispatch", "evaluate", "drop", "close", "command", "enlist")}
    assert names >= {None, *local}  # None: the dynamic activity, which has each subagent's name


def test_every_module_that_passes_through_the_sandbox_exists(worker_config):
    passed = worker_config["workflow_runner"].restrictions.passthrough_modules
    added = passed - SandboxedWorkflowRunner().restrictions.passthrough_modules - {"activities"}
    assert any(name.startswith("retinue.") for name in added)
    assert [name for name in added if importlib.util.find_spec(name) is None] == []


def test_the_error_types_of_tasks(lab):
    """Each task's key ends in the type that it must fail with."""
    lab.model.script = lambda ask: MODEL_ANSWERS.get(ask.prompt, 1)
    run = lab.run(lab.team(TEAM), {"python": OF_PYTHON, "model": list(MODEL_ANSWERS)})
    stored = {key: task.error_type for key, task in by_key(run).items()}
    assert stored.pop("python.TaskFailed/fails.0") == "ValueError"
    assert stored == {key: key.rpartition(".")[2] for key in stored}
    assert len(stored) == len(OF_PYTHON) + len(MODEL_ANSWERS) + 5


def test_the_error_types_of_tool_calls(lab):
    lab.model.script = lambda ask: Call("retries" if ask.turn == 1 else "times_out")
    lab.reviews(run := lab.start(lab.team("agents: [breaks]"), "go"))
    stored = [event.payload["error"]["type"] for event in lab.events(run, "tool_call_finished")]
    assert stored == ["ModelRetry", "ToolBroke"]


def test_a_traceback_shows_only_the_frames_of_the_project(lab):
    today = {path.parent.name for path in Path(retinue.__file__).parent.glob("*/__init__.py")}
    files = [f"/src/retinue/{folder}/hidden.py" for folder in RELEASED_FOLDERS | today - OUTSIDE_TASKS]
    run = lab.run(lab.team("agents: [raises_through]"), [*files, "/project/activities/shown.py"])
    assert all(file in lab.do.task(run.run_id, "raises_through").traceback for file in files)
    explanation = lab.do.explain(run.run_id).model_dump_json()
    assert "shown.py" in explanation
    assert "failures.py" in explanation
    assert [file for file in files if file in explanation] == []
