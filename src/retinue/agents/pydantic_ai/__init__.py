"""Runs pydantic-ai Agents, with each of their calls going through the journal. Importing it takes seconds."""
