"""`retinue mcp`: serves teams as tools. It keeps no state, so a run's id is all that a new client needs."""
