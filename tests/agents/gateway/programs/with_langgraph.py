"""A LangGraph agent. Its argument is the prompt."""

import sys

from langchain.agents import create_agent
from shop import pay

clerk = create_agent("openai:gpt-4o", tools=[pay], system_prompt="Pay the invoices.")
print(clerk.invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].text)
