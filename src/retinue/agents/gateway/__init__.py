"""Journals a program's own agent loop, by standing between the program and its model's provider. See `runner.py`."""
