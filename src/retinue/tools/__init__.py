"""What a subagent can call: `@tool` functions, the built-in tools, MCP servers and programs."""
