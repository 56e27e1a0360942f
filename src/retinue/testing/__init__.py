"""Tests for your own teams, on real servers and a real worker, with only the model scripted.

Name it in `conftest.py`, as `pytest_plugins = ["retinue.testing"]`, to get the `retinue` fixture.
"""

from retinue.testing.fixtures import retinue, retinue_project, retinue_servers
from retinue.testing.harness import Harness
from retinue.testing.model import ScriptedModel
from retinue.testing.script import Answer, Ask, Call, Reply, Say, Slowly

__all__ = [
    "Answer", "Ask", "Call", "Harness", "Reply", "Say", "ScriptedModel", "Slowly",
    "retinue", "retinue_project", "retinue_servers",
]  # fmt: skip
