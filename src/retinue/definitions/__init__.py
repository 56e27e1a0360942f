"""Definitions: decorators, team files, agent files and the project that holds them."""
