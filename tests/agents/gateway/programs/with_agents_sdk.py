"""An agent of the OpenAI Agents SDK. Its arguments: the prompt, and `responses` or `chat_completions`."""

import sys

from agents import Agent, Runner, function_tool, set_default_openai_api
from shop import pay

set_default_openai_api(sys.argv[2])
clerk = Agent(name="clerk", instructions="Pay the invoices.", tools=[function_tool(pay)], model="gpt-5")
print(Runner.run_sync(clerk, sys.argv[1]).final_output)
