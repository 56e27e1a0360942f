"""Runs a subagent that is a program: the input goes to its stdin, and its stdout is the output."""

import json
import os

from retinue.agents.runner import Output, Runner
from retinue.definitions.schemas import schema_errors
from retinue.definitions.tools import idempotency_key
from retinue.journal.context import TaskContext
from retinue.journal.files import result_with_changes
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.tools.processes import CommandResult, run_command
from retinue.types.returns import UnusableResult
from retinue.types.specs import SubagentSpec
from retinue.types.values import Json, as_text

_PRIVATE_VARIABLES = ("RETINUE_KEY", "RETINUE_DATABASE_URL", "TEMPORAL_API_KEY")
"""A command does not get these."""


class CommandFailed(Exception):
    """The program exited with an error, or its output does not fit."""


class CommandRunner(Runner):
    """Journals the whole run of the program as one tool call."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Gives the program's stdout."""
        spec, workdir = context.definition, self.resources.workdir(context, self.calls)
        call = ToolCall(
            name=spec.name,
            arguments={"command": spec.command, "stdin": input},
            effect=await workdir.command_effect(spec.effect) if workdir else spec.effect,
            is_confined=bool(workdir and await workdir.directory.is_sealed()),
            schema=lambda: {
                "type": "object",
                "required": ["stdin"],
                "properties": {"command": {"const": spec.command}},
            },
        )

        async def invoke(given: dict[str, Json]) -> ToolResult:
            env = {"RETINUE_IDEMPOTENCY_KEY": idempotency_key()}
            stdin = as_text(given["stdin"]).encode(errors="replace")
            if workdir:
                done = await workdir.directory.run(workdir.files, spec.command, stdin=stdin, env=env)
            else:
                root = self.resources.settings.root
                done = await run_command(spec.command, stdin, cwd=root, env=program_environment() | env)
            if done.stderr:
                call.extras["stderr"] = done.stderr
            if done.exit_code or spec.output:
                call.extras["stdout"] = done.stdout
            output = output_of(spec.model_copy(update={"effect": call.effect}), done)
            return result_with_changes(output, await workdir.directory.changes(workdir.files) if workdir else {})

        if workdir:
            return Output(await workdir.call(call, invoke))
        return Output((await self.calls.tools.call(call, invoke)).unwrap())


def program_environment() -> dict[str, str]:
    """The worker's environment, without what gives access to the record."""
    return {name: value for name, value in os.environ.items() if name not in _PRIVATE_VARIABLES}


def output_of(spec: SubagentSpec, done: CommandResult) -> Json:
    """A program's stdout, parsed as JSON if the subagent has an output schema. Raises if the program has failed."""
    program = spec.command[0]
    if done.exit_code:
        raise CommandFailed(f"{program} exited with status {done.exit_code}. {done.stderr[-1000:]}".strip())
    if spec.output is None:
        return done.stdout.removesuffix("\n")
    misfit = UnusableResult if spec.effect == "once" else CommandFailed  # any other can be tried again
    try:
        output = json.loads(done.stdout)
    except ValueError as error:
        raise misfit(f"The output of {program} is not JSON: {error}") from None
    if problems := schema_errors(spec.output, output):
        raise misfit(f"The output of {program} does not fit its schema: {problems}")
    return output
