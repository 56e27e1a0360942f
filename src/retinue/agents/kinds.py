"""What each kind of subagent does in an attempt, and the review of what it gives."""

import json
import os
from dataclasses import dataclass
from functools import partial
from itertools import count

from retinue.agents.failures import Rejected
from retinue.agents.task import Task
from retinue.definitions.expressions import holds
from retinue.definitions.schemas import schema_errors
from retinue.definitions.signatures import BadInput, Signature, parse
from retinue.definitions.tools import ROUTE, idempotency_key, tool_of
from retinue.journal.journal import CURRENT, Attempt
from retinue.journal.tool_calls import Answer, ToolCall, call_tool
from retinue.storage.reviews import Question
from retinue.tools.built_in import BUILT_IN
from retinue.tools.functions import call_function, route, run_function
from retinue.tools.processes import run_command
from retinue.types.values import Json, as_text, from_json, to_json

_PRIVATE = ("RETINUE_KEY", "RETINUE_DATABASE_URL", "TEMPORAL_API_KEY")
"""A command does not get these."""


@dataclass(frozen=True)
class Done:
    output: Json
    review: dict[str, Json] | None = None


class CommandFailed(Exception):
    pass


async def perform(attempt: Attempt) -> Done:
    CURRENT.set(attempt)
    ROUTE.set(partial(route, attempt))
    position, misfit = "", None
    for number in count():
        position = f"output.{number}"
        if position not in attempt.reviews:
            break
        subject = await attempt.store.snapshot_value(attempt.reviews[position]["subject"])
        attempt.reasoning, attempt.confidence = subject["reasoning"], subject["confidence"]
        answer = await attempt.answer(Question(position=position, kind="output", question="", proposal=None))
        if answer["decision"] == "reject":
            raise Rejected.of("Its output", answer)
        misfit = _misfit(attempt, answer["output"]) if answer["edited"] else None
        if answer["decision"] == "revise":
            attempt.feedback.append(answer["reason"])
        elif not misfit:  # what the reviewer saw, not what the subagent would say now
            return Done(answer["output"] if answer["edited"] else subject["proposal"], answer)

    attempt.reasoning = attempt.confidence = None
    output = await _KINDS[attempt.spec.kind](attempt)
    attempt.store.change(attempt.task).store_snapshot(output)  # too large an output fails the attempt
    if question := _question(attempt, position, output, misfit):
        await attempt.ask(question)
    return Done(output)


def _misfit(attempt: Attempt, edit: Json) -> str | None:
    """What a Python type refuses though its JSON Schema let it through, such as a date that is none."""
    if attempt.spec.kind in ("function", "agent"):
        try:
            parse(attempt.runtime.project.subagent(attempt.spec.name)._output_type, edit, "The last edit")
        except BadInput as error:
            return str(error)
    return None


def _question(attempt: Attempt, position: str, output: Json, misfit: str | None) -> Question | None:
    spec, policy, confidence = attempt.spec, attempt.spec.review, attempt.confidence
    if policy is None:
        return None
    scope = {"output": output, "input": attempt.input, "confidence": confidence}
    if spec.kind == "review":
        text = attempt.input["question"]
    elif misfit:
        text = f"Is this right? {misfit}"
    elif attempt.feedback:
        text = "Is the revised output right?"
    elif policy.below is not None and (confidence is None or confidence < policy.below):
        text = f"Is this right? Its confidence is {'missing' if confidence is None else f'under {policy.below:g}'}."
    elif policy.when is not None and holds(policy.when, scope, where=f"The review of {spec.name}"):
        text = f"Is this right? It meets the condition {policy.when}"
    elif policy.below is None and policy.when is None:
        text = "Is this right?"
    else:
        return None
    text_only = spec.kind == "declared" and spec.output is None
    return Question(
        position=position,
        kind="output",
        question=text,
        proposal=output,
        reasoning=attempt.reasoning,
        confidence=confidence,
        schema=attempt.input["schema"] if spec.kind == "review" else {"type": "string"} if text_only else spec.output,
        revisable=spec.kind in ("declared", "agent", "function"),
        deadline=policy.deadline,
        otherwise=policy.otherwise,
    )


async def _function(attempt: Attempt) -> Json:
    subagent = attempt.runtime.project.subagent(attempt.spec.name)
    signature = subagent._signature
    if signature is None:  # it has become an Agent since it was dispatched
        return await _agent(attempt)
    call = signature.call_with_input(Task(attempt), attempt.input, f"The input of {subagent.name}")
    output = to_json(await run_function(call, signature.is_async))
    from_json(signature.returns, output)  # found here, a wrong type fails this task and not its team
    return output


async def _agent(attempt: Attempt) -> Json:
    from retinue.agents.pydantic_ai.runner import run_agent  # pydantic-ai takes seconds to import

    return await run_agent(attempt)


async def _tool(attempt: Attempt) -> Json:
    name, arguments, project = attempt.spec.name, attempt.input, attempt.runtime.project
    if not isinstance(arguments, dict):
        raise BadInput(f"A step that calls {name} needs an `input:` with its arguments by name.")
    if spec := tool_of(project.tools.get(name)):
        return to_json(await call_function(attempt, spec, arguments))
    if name in BUILT_IN:
        return await BUILT_IN[name](**parse(Signature(BUILT_IN[name]).fields, arguments, f"The call of {name}"))
    if name.partition(".")[0] not in attempt.frozen.team.mcp:
        raise project.missing("tool", name, project.tools)
    from retinue.tools.mcp_servers import call_server

    return await call_server(attempt, name, arguments)


async def _command(attempt: Attempt) -> Json:
    spec = attempt.spec
    call = ToolCall(name=spec.name, arguments={"command": spec.command, "stdin": attempt.input}, effect=spec.effect)
    call.schema = lambda: {"type": "object", "required": ["stdin"], "properties": {"command": {"const": spec.command}}}

    async def invoke(given: dict[str, Json]) -> Answer:
        env = {name: value for name, value in os.environ.items() if name not in _PRIVATE}
        env["RETINUE_IDEMPOTENCY_KEY"] = idempotency_key()
        stdin = as_text(given["stdin"]).encode(errors="replace")
        done = await run_command(spec.command, stdin, cwd=attempt.runtime.settings.root, env=env)
        if done.stderr:
            call.notes["stderr"] = done.stderr
        if done.exit_code or spec.output:
            call.notes["stdout"] = done.stdout
        if done.exit_code:
            raise CommandFailed(f"{spec.command[0]} exited with status {done.exit_code}. {done.stderr[-1000:]}".strip())
        if spec.output is None:
            return Answer(done.stdout.removesuffix("\n"))
        output = json.loads(done.stdout)
        if problems := schema_errors(spec.output, output):
            raise CommandFailed(f"The output of {spec.command[0]} does not fit its schema: {problems}")
        return Answer(output)

    return (await call_tool(attempt, call, invoke)).unwrap()


async def _review(attempt: Attempt) -> Json:
    return attempt.input["value"]


_KINDS = {
    "function": _function,
    "agent": _agent,
    "declared": _agent,
    "tool": _tool,
    "command": _command,
    "review": _review,
}
