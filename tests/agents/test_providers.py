"""The providers that the manual lists, and `retinue check --live`."""

import json
import re
import socket
import sys
import tomllib

import pytest
from agents.provider_errors import FINAL, completion
from lab import MODELS, ROOT

from retinue import RetinueError
from retinue.agents.pydantic_ai.providers import named_model
from retinue.settings import Settings
from retinue.testing import Reply

_PAGE = (ROOT / "docs/providers.md").read_text(encoding="utf-8").partition("\n## ")[0]
_ROWS = [[re.findall(r"`(.*?)`", cell) for cell in row.split("|")] for row in re.findall(r"(?m)^\|.*", _PAGE)]
LISTED = {
    prefix: (list(filter(str.isupper, row[3])), row[4]) for row in _ROWS for prefix in row[2] if prefix != "local"
}
"""The variables and the extra of each prefix in the manual's table."""
INSTALLED = [prefix for prefix, (_, extra) in LISTED.items() if not extra]

PYTHON = """
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.fallback import FallbackModel

from retinue import subagent

_clock = MCPToolset(StdioTransport(sys.executable, ["-m", "mcp_server_time"]), id="own_clock", init_timeout=60)
_model = FallbackModel("openai-chat:own", "openai-chat:own-spare")
own = subagent(Agent(_model, name="own", model_settings={"seed": 5}, toolsets=[_clock]))
"""


def project(new_lab, tmp_path, team, models=None, **files):
    """A lab with one team and no worker. `{url}` in a model's entry is the scripted model's address."""
    lab = new_lab(source=tmp_path, files={"workflows/t.yaml": team, **files})
    (lab.project / "retinue.yaml").write_text(json.dumps({"models": models or {}}).replace("{url}", lab.model.url))
    lab.model.script = lambda ask: "OK"
    return lab


def by_name(checked):
    return {tried["name"]: tried for tried in checked["live"]}


@pytest.mark.slow
def test_each_listed_provider_that_needs_no_extra_answers_at_its_own_address(new_lab, tmp_path):
    addresses = {prefix: "{url}" if prefix == "anthropic" else "{url}/v1" for prefix in INSTALLED}
    models = {f"{prefix}:maker/{prefix}": {"base_url": url, "api_key_env": "OWN"} for prefix, url in addresses.items()}
    lab = project(new_lab, tmp_path, "agents: [{name: a, command: [ls]}]", models)
    lab.env["OWN"] = "our-own-key"
    routed = completion(content="OK").body | {"provider": "Maker"}  # OpenRouter always says who served it
    lab.model.script = lambda ask: Reply(body=routed) if ask.model.endswith("openrouter") else "OK"
    assert {name: tried["detail"] for name, tried in by_name(lab.json("check", "--live")).items()} == dict.fromkeys(
        models, "answered"
    )
    asks = {ask.model.removeprefix("maker/"): ask for ask in lab.model.asks}
    assert len(lab.model.asks) == len(asks) == len(INSTALLED) > 10
    assert all("our-own-key" in str(ask.headers) for ask in asks.values())
    assert (asks["deepseek"].body["max_tokens"], asks["openai-chat"].body["max_completion_tokens"]) == (256, 256)


@pytest.mark.parametrize("prefix", [prefix for prefix in INSTALLED if LISTED[prefix][0]])
def test_a_provider_that_is_not_set_up_names_the_listed_variable(tmp_path, monkeypatch, prefix):
    for variable in LISTED[prefix][0]:
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(RetinueError, match=LISTED[prefix][0][0]) as raised:
        named_model(f"{prefix}:maker/name", Settings(tmp_path))
    assert "Provider(" not in str(raised.value)


@pytest.mark.parametrize("prefix", [prefix for prefix in LISTED if prefix not in INSTALLED])
def test_a_missing_extra_is_named_and_exists(tmp_path, monkeypatch, prefix):
    [extra] = LISTED[prefix][1]
    monkeypatch.setitem(sys.modules, f"pydantic_ai.providers.{prefix.replace('-', '_')}", None)  # even if installed
    with pytest.raises(RetinueError, match=re.escape(f"'.[{extra}]'")):
        named_model(f"{prefix}:name", Settings(tmp_path))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras[extra] == [f"pydantic-ai-slim[{extra}]"]


def test_live_calls_each_model_once_for_each_set_of_settings(new_lab, tmp_path):
    team = f"""
    model: {MODELS["chat"]}
    agents:
      - {{name: a}}
      - {{name: b, model: [{MODELS["responses"]}, {MODELS["chat"]}]}}
      - {{name: c, settings: {{seed: 3}}}}
      - {{name: d, model: local}}
    """
    lab = project(new_lab, tmp_path, team, {"openai-chat:unused": {"concurrent": 1}})
    lab.env |= {"RETINUE_DATABASE_URL": "", "TEMPORAL_ADDRESS": ""}
    assert (lab.json("check")["live"], lab.model.asks) == ([], [])
    assert lab.cli("check", "t", "--live").stdout.splitlines()[-4:] == [
        f"model {MODELS['chat']} (for a, b): answered",
        f"model {MODELS['responses']} (for b): answered",
        f"model {MODELS['chat']} (for c): answered",
        "model local (for d): not called, since it is the embedded model",
    ]
    sent = sorted((ask.model, ask.body.get("seed", 0)) for ask in lab.model.asks)
    assert sent == [("gpt-4o", 0), ("gpt-4o", 3), ("gpt-5", 0)]
    assert not (lab.project / ".retinue").exists()


def test_live_says_what_is_wrong_with_each_model(new_lab, tmp_path):
    prefixes = {"chat": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
    cases = {
        f"{prefixes[protocol]}:{case}": FINAL[protocol][case]
        for protocol in FINAL
        for case in ("bad key", "no such model", "no quota", "low credit", "refusal")
        if case in FINAL[protocol] and (protocol, case) != ("messages", "refusal")  # which is a stream
    }
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # it never listens, so connections are refused
        gone = {"ollama:gone": {"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1"}}
        team = "agents: [{name: a, model: [antropic:x, 'deepseek:x', 'openai-chat:long']}]"
        lab = project(new_lab, tmp_path, team, {name: {} for name in cases} | gone)
        cut_off = completion("length", content="")
        lab.model.script = lambda ask: cut_off if ask.model == "long" else FINAL[ask.protocol][ask.model][0]
        checked = lab.json("check", "--live", status=1)
    details = {name: tried["detail"] for name, tried in by_name(checked).items()}
    for name, (_, _, fix, said) in cases.items():
        assert fix in details[name] and said in details[name]
    assert "Check the provider's address" in details["ollama:gone"]
    assert "Names are like" in details["antropic:x"]
    assert "DEEPSEEK_API_KEY" in details["deepseek:x"]
    assert details["openai-chat:long"] == "answered"
    assert (len(checked["errors"]), len(lab.model.asks)) == (len(cases) + 3, len(cases) + 1)


@pytest.mark.slow
def test_live_tries_mcp_servers_and_what_a_python_delegate_brings(new_lab, tmp_path):
    clock, dying = ([sys.executable, *args] for args in (["-m", "mcp_server_time"], ["-c", "exit('no licence')"]))
    team = {
        "mcp": {"clock": {"command": clock}, "misspelt": {"command": clock}, "dying": {"command": dying}},
        "agents": [{"name": "a", "tools": ["clock.*", "misspelt.convrt_*", "dying.*"], "delegates": ["own"]}],
    }
    lab = project(new_lab, tmp_path, json.dumps(team), **{"activities/own.py": PYTHON})
    tried = by_name(lab.json("check", "--live", status=1))
    assert tried["clock"]["detail"] == tried["own_clock"]["detail"] == "offers 2 tools"
    assert [name for name in tried if tried[name]["failed"]] == ["misspelt", "dying"]
    assert "convert_time" in tried["misspelt"]["detail"]
    assert "no licence" in tried["dying"]["detail"]
    assert {ask.model: ask.body.get("seed") for ask in lab.model.asks} == {"scripted": None, "own": 5, "own-spare": 5}
