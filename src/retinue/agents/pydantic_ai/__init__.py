"""Subagents on pydantic-ai: declared agents use its models and tools, and a user's own Agent runs whole."""
