"""Workflow code. It is deterministic, and runs in Temporal's sandbox.

A team's request goes from `run.py` or `steps.py` through `submitter.py`, `dispatcher.py` and `fan_out.py` to
`task_runner.py`, which schedules the activity, or has `groups.py` run the body of a sub-team, a group or a loop.
Stored histories are replayed against this code, so a change to the order of its commands or awaits needs
`workflow.patched`.
"""
