"""Runs the tasks that have no subagent of their own: one tool call, one review, or one wait."""

from retinue.agents.runner import Output, Runner
from retinue.definitions.signatures import BadInput, parse
from retinue.definitions.tools import tool_of
from retinue.journal.context import TaskContext
from retinue.tools.functions import call_function
from retinue.types.specs import ALL_BUILT_IN_TOOLS
from retinue.types.values import Json, to_json
from retinue.types.waits import MessageWait, Sleep


class ToolStepRunner(Runner):
    """Calls a tool of the project, a built-in one, or an MCP server's."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """The input holds the tool's arguments by name."""
        name, team = context.definition.name, context.run.team
        project, root = self.resources.project, self.resources.settings.root
        if not isinstance(input, dict):
            raise BadInput(f"A step that calls {name} needs an `input:` with its arguments by name.")
        if tool := tool_of(project.tools.get(name)):
            return Output(to_json(await call_function(self.calls, tool, input)))
        if name in ALL_BUILT_IN_TOOLS:
            return Output(await self.built_in_tools(context).call(name, input))
        if (server := team.mcp.get(name.partition(".")[0])) is None:
            raise project.missing("tool", name, project.tools)
        from retinue.tools.mcp_servers import call_server

        return Output(await call_server(self.calls, server, root, name, input))


class ReviewStepRunner(Runner):
    """Passes a value on. The review is that of any task's output: see `output_review.py`."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Gives the value that is to be reviewed."""
        return Output(input["value"])


class WaitStepRunner(Runner):
    """Waits for a message to the run."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Gives the message's value."""
        return Output(await self.calls.mailbox.receive(parse(MessageWait, input, "The wait")))


class SleepStepRunner(Runner):
    """Lets time pass."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Gives null."""
        await self.calls.mailbox.sleep(parse(Sleep, input, "The sleep").duration)
        return Output(None)
