"""The activity side: attempts, the journal, and the kinds of subagent."""
