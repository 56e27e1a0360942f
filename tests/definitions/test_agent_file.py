import pytest

from retinue.definitions.agent_file import MODEL_ALIASES, load_agent_file
from retinue.definitions.team_file import ProjectNames, load_team
from retinue.types.errors import RetinueError
from retinue.types.specs import BUILT_IN_TOOLS


@pytest.fixture
def load(tmp_path):
    def load(front):
        (tmp_path / "stem.md").write_text(f"---\n{front}\n---\nBody")
        return load_agent_file(tmp_path / "stem.md", "stem.md", tools={"search"}, servers={"crm"})

    return load


@pytest.mark.parametrize(
    ("front", "tools", "lacking"),
    [
        ("", list(BUILT_IN_TOOLS), None),
        ("tools: []", [], None),
        ("tools: Read, Grep,Glob WebFetch", ["read", "grep", "glob", "fetch"], None),
        ("tools:\n- Read\n- search\n- Write", ["read", "search"], "without Write"),
        ("tools: Bash(git add, git commit)", [], "without Bash(git add, git commit): that needs a `workdir`"),
        ("tools: Read(docs/*)", [], "without Read(docs/*)"),
        ("tools: mcp__crm__find_user, mcp__crm, mcp__other__x", ["crm.find_user", "crm.*"], "without mcp__other__x"),
        ("tools: Read, Grep\ndisallowedTools: Grep", ["read"], None),
        ("tools: mcp__crm__*\ndisallowedTools: mcp__crm__delete", [], "without mcp__crm__*"),
    ],
)
def test_tools(load, front, tools, lacking):
    agent, warnings, _ = load(front)
    assert agent.tools == tools
    assert [lacking in warning for warning in warnings] == ([True] if lacking else [])


@pytest.mark.parametrize(
    ("written", "model"),
    [
        ("Sonnet", [MODEL_ALIASES["sonnet"]]),
        ("inherit", []),
        ("claude-haiku-4-5", ["anthropic:claude-haiku-4-5"]),
        ("openai-chat:In-House", ["openai-chat:In-House"]),
    ],
)
def test_model(load, written, model):
    agent, warnings, _ = load(f"model: {written}")
    assert (agent.model, warnings) == (model, [])


def test_aliases_are_models_that_the_library_knows():
    from pydantic_ai.models import known_model_names

    assert set(MODEL_ALIASES.values()) <= set(known_model_names())


def test_near_misses_are_warnings(load):
    colour, key, model = load("color: red\nmax_turns: 3\nmodel: sonet").warnings
    assert colour.startswith("stem.md:2: 'color' is ignored")
    assert key == "stem.md:3: 'max_turns' is ignored. Did you mean 'maxTurns'?"
    assert model.endswith("Did you mean 'sonnet'?")


@pytest.mark.parametrize(
    ("written", "description"),
    [
        ("Use for audits. Triggers on: GDPR", "Use for audits. Triggers on: GDPR"),
        ('For example:\n<example>\nuser: "a"\nuser: "b" c\n</example>', "For example:\n<example>"),
        ("[beta]", "[beta]"),
        (">\n  Folded: text\nhint: [a] [b]", "Folded: text"),
    ],
)
def test_front_matter_that_is_not_yaml(load, written, description):
    agent, _, _ = load(f"name: Code Auditor\ndescription: {written}\ntools: Read\nmaxTurns: 3")
    assert (agent.name, agent.description, agent.tools, agent.max_turns) == ("Code-Auditor", description, ["read"], 3)


@pytest.mark.parametrize(
    ("front", "message"),
    [
        ("description: a: b\n  c\nmaxTurns: many", "stem.md:4: maxTurns: should be a valid integer"),
        ("tools: Read\ntools: Grep", "stem.md:3: 'tools' is given twice"),
        ("name: a/b", "stem.md:2: 'a/b' cannot be a name"),
    ],
)
def test_refused(load, front, message):
    with pytest.raises(RetinueError, match=message):
        load(front)


def test_alone_and_in_a_team(tmp_path):
    (tmp_path / "workflows").mkdir()
    path = tmp_path / "workflows/editor.md"
    path.write_bytes("\ufeff---\r\nname: copy-editor\r\n---\r\n\r\n修改\r\n---\r\n${{ x }}\r\n".encode())
    alone = load_team(path, tmp_path, ProjectNames((), ())).spec
    assert (alone.name, alone.allow.folders, alone.input["required"]) == ("copy-editor", ["."], ["prompt"])
    assert [(step.input, step.as_text) for step in alone.steps] == [("${{ input.prompt }}", True)]
    assert alone.agents["copy-editor"].instructions == "修改\n---\n${{ x }}"
    for entry in ("editor.md", "workflows/editor.md"):
        (tmp_path / "workflows/team.yaml").write_text(f"agents: [{entry}]")
        assert load_team(tmp_path / "workflows/team.yaml", tmp_path, ProjectNames((), ())).spec.agents == alone.agents
