"""`settings:` of teams and subagents, and a model's address and key in `retinue.yaml`."""

import pytest
from agents.gateway import clerks
from lab import MODELS, attempts, by_key, open_lab
from pydantic_ai.settings import ModelSettings

from retinue import RetinueError, subagent
from retinue.definitions.config_file import load_config
from retinue.definitions.provider_settings import find_unknown_setting
from retinue.definitions.team_file import ProjectNames, load_team
from retinue.testing import ScriptedModel
from retinue.types.model_settings import PROVIDER_SETTINGS, settings_json_schema
from retinue.types.specs import SubagentSpec
from retinue.types.values import fingerprint

CONFIG = """
models:
  openai-chat:own: {base_url: "${OTHER_URL}/v1", api_key_env: OWN_KEY}
  openai-responses:own: {base_url: "${OTHER_URL}/v1", api_key_env: OWN_KEY}
  anthropic:own: {base_url: "${OTHER_URL}", api_key_env: OWN_KEY}
  openai-chat:keyless: {base_url: "${OTHER_URL}/v1"}
  anthropic:keyless: {base_url: "${OTHER_URL}"}
  openai-chat:unset: {api_key_env: UNSET_KEY}
  openai-chat:no-scheme: {base_url: "${TENANT}/v1"}
"""
PYTHON = """
from pydantic_ai import Agent

from retinue import Run, Task, subagent, team

_own = Agent(name="own", model_settings={"temperature": 0.5, "seed": 5})
tuned = subagent(_own, name="tuned", settings={"seed": 7})


@subagent(settings={"seed": 8})
async def asks(task: Task, prompt: str) -> str:
    return await task.ask(_own, prompt)


@team(settings={"temperature": 0.1, "seed": 1, "top_p": 0.9})
async def layered(run: Run):
    return [await run.call(tuned, "a"), await run.call(asks, "b")]
"""


@pytest.fixture(scope="module")
def other():
    """A second provider, at an address of its own."""
    model = ScriptedModel()
    model.script = lambda ask: "from the other"
    yield model
    model.close()


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory, other):
    files = {"retinue.yaml": CONFIG, "workflows/layered.py": PYTHON}
    env = {"OTHER_URL": other.url, "OWN_KEY": "our-own-key", "TENANT": "a-private-word"}
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=files, env=env) as lab:
        lab.model.script = lambda ask: "done"
        lab.start_ready_worker()
        yield lab


def load(tmp_path, text):
    (tmp_path / "t.yaml").write_text(text)
    return load_team(tmp_path / "t.yaml", tmp_path, ProjectNames((), ())).spec


@pytest.mark.parametrize(
    ("model", "settings", "sent"),
    [
        (MODELS["chat"], "temperature: 0.2, stop_sequences: [END]", {"temperature": 0.2, "stop": ["END"]}),
        (MODELS["chat"], "extra_body: {top_k: 4}", {"top_k": 4, "max_completion_tokens": 9000, "seed": 1}),
        ("openai-chat:gpt-5", "thinking: low", {"reasoning_effort": "low"}),
        ("openai-responses:gpt-4o", "temperature: 0.2", {"temperature": 0.2, "max_output_tokens": 9000}),
        (MODELS["responses"], "thinking: high", {"reasoning": {"effort": "high"}}),
        (MODELS["responses"], "openai_store: false", {"store": False}),
        (
            "anthropic:claude-haiku-4-5",
            "temperature: 0.2, max_tokens: 500, extra_headers: {anthropic-version: 2023-06-01}",
            {"temperature": 0.2, "max_tokens": 500},
        ),
        (MODELS["messages"], "thinking: high", {"output_config": {"effort": "high"}, "max_tokens": 9000}),
        (
            "anthropic:claude-haiku-4-5",
            "anthropic_thinking: {type: enabled, budget_tokens: 2000}",
            {"thinking": {"type": "enabled", "budget_tokens": 2000}},
        ),
    ],
)
def test_an_agents_settings_reach_the_provider_on_top_of_its_teams(lab, model, settings, sent):
    team = lab.team(f"settings: {{max_tokens: 9000, seed: 1}}\nagents: [{{name: a, settings: {{{settings}}}}}]")
    assert lab.run(team, "go", model=model).output == "done"
    [ask] = lab.model.asks
    for name, value in sent.items():
        assert ask.body[name] == (ask.body[name] | value if isinstance(value, dict) else value)


def test_in_python_a_subagents_settings_come_first_then_its_agents_then_the_teams(lab):
    lab.run("layered")
    sent = [(ask.body["seed"], ask.body["temperature"], ask.body["top_p"]) for ask in lab.model.asks]
    assert sent == [(7, 0.5, 0.9), (8, 0.5, 0.9)]


def test_a_headers_variable_is_sent_and_not_stored(lab):
    run = lab.run(lab.team('agents: [{name: a, settings: {extra_headers: {X-Tenant: "${TENANT}"}}}]'), "go")
    assert (run.output, lab.model.asks[0].headers["x-tenant"]) == ("done", "a-private-word")
    assert lab.sql("SELECT 1 FROM retinue.snapshots WHERE position('a-private-word' IN body) > 0") == []


def test_latest_redoes_work_only_for_a_setting_that_shapes_the_answer(lab):
    text = "settings: {%s}\nagents: [{name: a}, {name: b, settings: {temperature: 0}}]\nsteps: [%s]"
    steps = "{id: a, agent: a}, {id: b, agent: b}"
    run = lab.run(team := lab.team(text % ("temperature: 1", steps)), "go").run_id

    def redone(settings):
        lab.team(text % (settings, steps), team)
        return [key for key, task in by_key(lab.wait(lab.do.rerun(run, latest=True))).items() if not task.reused]

    assert redone("temperature: 1.0, max_tokens: 9000, cache: false, timeout: 30") == []
    assert redone("temperature: 0.5") == ["a"]


def test_without_settings_an_identity_is_as_it_was():
    spec = SubagentSpec(name="a", kind="declared", max_outage=60)
    assert spec.digest == fingerprint("a", "declared", "", [], None, [], "", [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("temperture: 1", "unknown setting 'temperture'. Did you mean 'temperature'?"),
        ("effort: high", "Write `thinking: high`"),
        ("thinking: hard", "agents.settings.thinking: should be true, false or one of minimal"),
        ("max_tokens: 0", "agents.settings.max_tokens: should be greater than or equal to 1"),
        ("max_retries: 3", "Give `max_retries` to the agent itself"),
        ("anthropic_thinkng: {}", "Did you mean 'anthropic_thinking'?"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_line(tmp_path, settings, message):
    with pytest.raises(RetinueError, match=r"^t\.yaml:3: ") as raised:
        load(tmp_path, f"agents:\n  - name: a\n    settings: {{{settings}}}")
    assert message in str(raised.value)


def test_a_wrong_setting_is_refused_in_python_and_for_a_command(tmp_path):
    with pytest.raises(RetinueError, match="Did you mean 'temperature'"):
        subagent(lambda: 0, name="a", settings={"temperture": 1})
    with pytest.raises(RetinueError, match="`settings` is for a model's agent"):
        load(tmp_path, "agents: [{name: a, command: [ls], settings: {seed: 1}}]")


def test_every_setting_of_pydantic_ai_is_offered():
    assert set(settings_json_schema()["properties"]) == set(ModelSettings.__annotations__) - {"max_retries"}
    unknown = [find_unknown_setting({f"{provider}_nonsense": 1}) for provider in PROVIDER_SETTINGS]
    assert len(list(filter(None, unknown))) >= 6  # the other providers' libraries are extras


@pytest.mark.parametrize("prefix", ["openai-chat", "openai-responses", "anthropic"])
def test_a_model_has_its_own_address_and_key(lab, other, prefix):
    assert lab.run(lab.team("agents: [{name: a}]"), "go", model=f"{prefix}:own").output == "from the other"
    headers = other.asks[-1].headers
    assert headers.get("x-api-key", headers.get("authorization")).removeprefix("Bearer ") == "our-own-key"
    assert lab.model.asks == []


@pytest.mark.parametrize("prefix", ["openai-chat", "anthropic"])
def test_the_providers_usual_key_does_not_go_to_another_address(lab, other, prefix):
    assert lab.run(lab.team("agents: [{name: a}]"), "go", model=f"{prefix}:keyless").output == "from the other"
    assert "scripted" not in str(other.asks[-1].headers)


def test_a_test_harness_hides_the_key_variables_of_its_project(new_lab, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "a-private-word")
    assert "OWN_KEY" not in new_lab(files={"retinue.yaml": CONFIG}).env


def test_a_key_variable_that_is_not_set_fails_once_by_name(lab):
    [task] = lab.run(lab.team("agents: [{name: a}]"), "go", model="openai-chat:unset").tasks
    assert (attempts(task), lab.model.asks) == (["failed"], [])
    assert "UNSET_KEY is not set" in task.error


@pytest.mark.parametrize("gateway", [False, True])
def test_an_address_whose_variable_has_no_scheme_fails_once_and_is_not_shown(lab, gateway):
    team = clerks.team(lab, max_retries=1) if gateway else lab.team("agents: [{name: a, max_retries: 1}]")
    [task] = lab.run(team, {"prompts": ["go"]}, model="openai-chat:no-scheme").tasks
    assert "base_url must start with http://" in task.error
    assert (attempts(task), "a-private-word" in task.error) == (["failed"], False)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("ollama:x: {base_url: 'localhost:11434'}", "should start with http://"),
        ("openai:x: {api_key_env: sk-a-private-word}", "the name of an environment variable"),
        ("local: {base_url: 'http://localhost'}", "write ollama:NAME"),
    ],
)
def test_a_wrong_address_or_key_variable_is_refused(tmp_path, entry, message):
    (tmp_path / "retinue.yaml").write_text(f"models:\n  {entry}\n")
    with pytest.raises(RetinueError, match=message) as raised:
        load_config(tmp_path)
    assert "a-private-word" not in str(raised.value)
