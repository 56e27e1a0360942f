"""A crew with one agent and one task for each of its arguments."""

import sys

from crewai import Agent, Crew, Task
from crewai.tools import tool
from shop import pay

clerks = [
    Agent(role=f"Clerk {number}", goal="Pay the invoices.", backstory="Careful.", tools=[tool(pay)], llm="gpt-4o")
    for number, _ in enumerate(sys.argv[1:])
]
tasks = [
    Task(description=prompt, expected_output="The receipts.", agent=clerk)
    for prompt, clerk in zip(sys.argv[1:], clerks, strict=True)
]
print(Crew(agents=clerks, tasks=tasks).kickoff().raw)
