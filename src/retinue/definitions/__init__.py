"""Reads what users define: team files, agent files, the decorators, and the project that holds them."""
