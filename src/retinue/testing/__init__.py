"""Tests for your own teams, on real servers and a real worker, with only the model scripted.

Name it in `conftest.py`, as `pytest_plugins = ["retinue.testing"]`, to get the `retinue` fixture.
"""

from retinue.testing.fixtures import retinue, retinue_project, retinue_servers
from retinue.testing.harness import Harness
from retinue.testing.model import Answer, Ask, Call, Reply, ScriptedModel

__all__ = [
    "Answer", "Ask", "Call", "Harness", "Reply", "ScriptedModel", "retinue", "retinue_project", "retinue_servers",
]  # fmt: skip
