"""Runs a subagent that is a Python function."""

from retinue.agents.runner import Output, Runner
from retinue.agents.task import Task
from retinue.journal.context import TaskContext
from retinue.tools.functions import run_function
from retinue.types.values import Json, from_json, to_json


class FunctionRunner(Runner):
    """Calls the function with a `Task`, through which it makes its calls."""

    async def run(self, context: TaskContext, input: Json) -> Output:
        """Checks the input and the output against the function's annotations."""
        subagent = self.resources.project.subagent(context.definition.name)
        signature, task = subagent._signature, Task(context, self.calls, self.resources)
        assert signature
        call = signature.call_with_input(task, input, f"The input of {subagent.name}")
        value = to_json(await run_function(call, signature.is_async))
        from_json(signature.returns, value)  # found here, a wrong type fails this task and not its team
        return Output(value, self.calls.decisions.reasoning, self.calls.decisions.confidence)
