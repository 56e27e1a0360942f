"""The reference page and the schema for editors say what the loader does."""

import json
import re
from pathlib import Path

import pytest

from retinue.definitions.agent_file import load_agent_file
from retinue.definitions.documents import Document
from retinue.definitions.schemas import schema_errors
from retinue.definitions.team_file import ProjectNames, load_team
from retinue.definitions.team_format import AgentEntry, StepEntry, TeamFile, team_json_schema
from retinue.types.options import McpServer

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "team-files.md").read_text(encoding="utf-8")
EXAMPLES = {name: text for text, name in re.findall(r"```yaml\n(# workflows/(\S+\.yaml)\n.*?)```", PAGE, re.DOTALL)}
EXAMPLES["moderation.yaml"] = (Path(__file__).parent / "moderation.yaml").read_text(encoding="utf-8")
AGENT_FILE = re.findall(r"```markdown\n(.*?)```", PAGE, re.DOTALL)[0]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_loads_and_fits_the_schema(tmp_path, name):
    (tmp_path / ".claude/agents").mkdir(parents=True)
    (tmp_path / ".claude/agents/editor.md").write_text("---\nname: editor\n---\nEdit.")
    (tmp_path / name).write_text(EXAMPLES[name])
    loaded = load_team(tmp_path / name, tmp_path, ProjectNames({"collector"}, {"lookup_policy", "send_mail"}))
    assert loaded.warnings == []
    assert schema_errors(team_json_schema(), Document(EXAMPLES[name], name).data()) is None


def test_agent_file_example(tmp_path):
    (tmp_path / "a.md").write_text(AGENT_FILE)
    agent, warnings, _ = load_agent_file(tmp_path / "a.md", "a.md")
    assert (agent.name, agent.tools, warnings) == ("auditor", ["read", "grep", "glob"], [])


def test_every_key_is_described():
    models = (TeamFile, AgentEntry, StepEntry, McpServer)
    keys = {field.alias or key for model in models for key, field in model.model_fields.items()}
    assert keys <= set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", PAGE))))


def test_schema_takes_short_forms_and_refuses_typos():
    agent = {"name": "a", "review": "always", "budget": "200k", "timeout": 5, "command": "ls -l"}
    assert schema_errors(team_json_schema(), {"agents": [agent]}) is None
    assert schema_errors(team_json_schema(), {"agents": [{"name": "a", "reveiw": "always"}]})


def test_published_schema_is_current():
    published = json.loads((DOCS / "team.schema.json").read_text())
    assert published == team_json_schema(), "run: python -m retinue.definitions.team_format > docs/team.schema.json"
