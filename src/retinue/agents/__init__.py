"""One runner for each kind of subagent."""
