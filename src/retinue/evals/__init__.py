"""Evals: cases, the steps of an eval's run, and its scores. `journal/playback.py` keeps its tools from acting."""
