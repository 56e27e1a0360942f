"""Claude Code agent files, with and without a working directory."""

import json
import sys

import pytest
from workdirs.coding import added, bash, edit, folder, plays

from retinue.definitions.agent_file import load_agent_file
from retinue.types.specs import BUILT_IN_TOOLS, WORKDIR_TOOLS

WHOLE = f"""---
name: whole
description: Use it. Triggers on: anything
tools: Read, Edit, Bash(git diff:*), NotebookEdit
skills: [house-style, absent]
mcpServers:
  - clock: {{type: stdio, command: {sys.executable}, args: [-m, mcp_server_time]}}
effort: High
model: fable
permissionMode: acceptEdits
hooks:
  PreToolUse: [{{matcher: Bash}}]
---
Edit.
"""


@pytest.fixture
def load(tmp_path):
    def load(front, has_workdir=True):
        (tmp_path / "a.md").write_text(f"---\n{front}\n---\nBody")
        return load_agent_file(tmp_path / "a.md", "a.md", root=tmp_path, servers={"crm"}, has_workdir=has_workdir)

    return load


@pytest.mark.parametrize(
    ("front", "tools", "commands"),
    [
        ("", [*BUILT_IN_TOOLS, *WORKDIR_TOOLS], []),
        ("tools: Write, Edit, MultiEdit, Bash", list(WORKDIR_TOOLS), []),
        ("tools: Bash(git add:*, git status), Bash(ls *)", ["bash"], ["git add:*", "git status", "ls *"]),
        ("tools: Bash(ls), Bash", ["bash"], []),
        ("tools: Bash, Edit, MultiEdit, Read\ndisallowedTools: Bash(rm:*), Edit", ["read"], []),
        ("tools: Read\nmcpServers: [crm]", ["read", "crm.*"], []),
        ("tools: mcp__crm__find\nmcpServers: crm", ["crm.find"], []),
    ],
)
def test_tools(load, front, tools, commands):
    spec = load(front).spec
    assert (spec.tools, spec.allowed_commands) == (tools, commands)


def test_a_server_is_looked_up_in_mcp_json(load, tmp_path):
    listed = {"mcpServers": {"wiki": {"type": "http", "url": "${WIKI}"}, "odd": {"url": "x", "oauth": {}}}}
    (tmp_path / ".mcp.json").write_text("\ufeff" + json.dumps(listed))
    _, warnings, servers = load("mcpServers: [wiki, odd, absent]")
    assert {name: server.url for name, server in servers.items()} == {"wiki": "${WIKI}"}
    assert ["'odd' is left out: oauth" in warnings[0], "'absent' is left out" in warnings[1]] == [True, True]


def test_a_file_runs_whole_with_a_workdir_and_read_only_without(lab):
    (lab.project / ".claude/skills/house-style").mkdir(parents=True, exist_ok=True)
    (lab.project / ".claude/skills/house-style/SKILL.md").write_text("\ufeff---\r\nname: x\r\n---\r\nBe terse.\r\n")
    (lab.project / "whole.md").write_text(WHOLE)
    line = ["run", "whole.md", "-i", "prompt=Go.", "--model", "anthropic:claude-fable-5-2"]

    plays(lab)
    warnings = lab.cli(*line).stderr
    assert lab.model.asks[-1].tools == ["read"]
    assert ("without Edit, Bash(git diff:*): that needs a `workdir`" in warnings, "its MCP servers" in warnings) == (
        True,
        True,
    )

    told = plays(lab, edit("line 4\n", "four\n"), bash("git diff --stat"), bash("git diff; rm poem.txt"))
    warnings = lab.cli(*line, "--workdir", folder(lab), "--id", "whole").stderr
    ask = lab.model.asks[-1]
    assert {"read", "edit", "bash", "clock_get_current_time"} <= set(ask.tools)
    assert ("Edit.\n\n# Skill: house-style\n\nBe terse." in ask.instructions, ask.body["output_config"]["effort"]) == (
        True,
        "high",
    )
    assert ("1 file changed" in told[2], "`rm poem.txt` is not allowed" in told[3], added(lab, "whole")) == (
        True,
        True,
        ["four"],
    )
    warned = [text for text in warnings.splitlines() if text.startswith("Warning")]
    assert len(warned) == 4
    assert all(name in "".join(warned) for name in ("'hooks'", "'permissionMode'", "NotebookEdit", "'absent'"))
