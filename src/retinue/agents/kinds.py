"""Which runner serves which kind of subagent."""

from retinue.agents.command import CommandRunner
from retinue.agents.function import FunctionRunner
from retinue.agents.runner import Runner
from retinue.agents.scorer import ScorerRunner
from retinue.agents.steps import ReviewStepRunner, SleepStepRunner, ToolStepRunner, WaitStepRunner
from retinue.definitions.project import Project
from retinue.types.specs import SubagentSpec

_RUNNERS: dict[str, type[Runner]] = {
    "function": FunctionRunner,
    "command": CommandRunner,
    "tool": ToolStepRunner,
    "review": ReviewStepRunner,
    "wait": WaitStepRunner,
    "sleep": SleepStepRunner,
    "scorer": ScorerRunner,
}


def runner_for(definition: SubagentSpec, project: Project) -> type[Runner]:
    """The runner for a subagent. Those with heavy libraries are imported at their first use."""
    if definition.kind == "declared":
        from retinue.agents.pydantic_ai.declared import DeclaredRunner

        return DeclaredRunner
    if definition.kind == "gateway":
        from retinue.agents.gateway.runner import GatewayRunner

        return GatewayRunner
    # A function may have been rewritten as an Agent since its task was created.
    subagent = project.subagents.get(definition.name) if definition.kind == "function" else None
    if definition.kind == "agent" or (subagent and subagent._agent is not None):
        from retinue.agents.pydantic_ai.existing import AgentRunner

        return AgentRunner
    return _RUNNERS[definition.kind]
