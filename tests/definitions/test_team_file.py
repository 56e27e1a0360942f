import pytest

from retinue.definitions.expressions import render
from retinue.definitions.team_file import ProjectNames, load_team, team_name
from retinue.types.errors import RetinueError
from retinue.types.specs import TeamSpec

KNOWN = ProjectNames(subagents={"collector"}, tools={"send_mail"})
A = "agents: [{name: a}]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, name="team.yaml"):
        path = tmp_path / "workflows" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return load_team(path, tmp_path, KNOWN)

    return load


def test_steps(load):
    spec = load("""
agents:
  - {name: a, instructions: "${{ literal", timeout: 90s}
steps:
  - {id: last, agent: a, prompt: "${{ tasks.on }} ${{ steps['no'] }}", after: 第一}
  - {id: on, agent: collector, for_each: "${{ input.posts }}", key: "${{ index }}"}
  - {id: no, tool: send_mail, input: null}
  - {id: 第一, agent: a}
  - {id: all, agent: a, input: ["${{ steps }}"]}
""").spec
    assert (spec.name, spec.source, spec.agents["a"].timeout) == ("team", "workflows/team.yaml", 90)
    assert [(step.id, step.needs, step.input, step.as_text, step.tool) for step in spec.steps] == [
        ("last", ["on", "no", "第一"], "${{ tasks.on }} ${{ steps['no'] }}", True, False),
        ("on", [], "${{ item }}", False, False),
        ("no", [], None, False, True),
        ("第一", [], "${{ input }}", False, False),
        ("all", ["last", "on", "no", "第一"], ["${{ steps }}"], False, False),
    ]
    assert render(spec.output, {"steps": {"all": 5}}, where="") == 5
    assert TeamSpec.model_validate_json(spec.model_dump_json()) == spec


def test_pipeline(load):
    spec = load("agents: [{name: fact-checker}, collector, {name: writer}]").spec
    scope = {"input": "in", "steps": {"fact-checker": 1, "collector": 2, "writer": 3}}
    assert [(step.id, step.needs, render(step.input, scope, where="")) for step in spec.steps] == [
        ("fact-checker", [], "in"),
        ("collector", ["fact-checker"], {"input": "in", "outputs": {"fact-checker": 1}}),
        ("writer", ["fact-checker", "collector"], {"input": "in", "outputs": {"fact-checker": 1, "collector": 2}}),
    ]
    assert render(spec.output, scope, where="") == 3
    assert list(spec.agents) == ["fact-checker", "writer"]


def test_coordinator(load):
    spec = load("coordinator: lead\nagents: [collector, {name: lead}]").spec
    assert (spec.coordinator, spec.members) == ("lead", ["collector", "lead"])
    assert [(step.id, step.agent, step.input) for step in spec.steps] == [("lead", "lead", "${{ input }}")]


def test_scalars_are_taken_as_written(load):
    spec = load("""
name: 2025
mcp: {crm: {command: crm, env: {PORT: 0080, TOKEN: "${CRM_TOKEN}"}}}
agents:
  - {name: a, command: [sleep, 1.50, true]}
  - {name: b, command: "grep -e 'a b'", effect: read}
  - name: c
    tools:
steps:
""").spec
    assert (spec.name, spec.mcp["crm"].env) == ("2025", {"PORT": "0080", "TOKEN": "${CRM_TOKEN}"})
    assert [(agent.kind, agent.command) for agent in spec.agents.values()] == [
        ("command", ["sleep", "1.50", "true"]),
        ("command", ["grep", "-e", "a b"]),
        ("declared", []),
    ]


def test_bom_and_crlf(load):
    text = "agents:\n  - name: 编辑\n    instructions: |\n      一\n      二\n"
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "nothing to run"),
        ("agents:\n- name: a\n  reveiw: always", 3, "unknown key 'reveiw'. Did you mean 'review'?"),
        ("agents:\n- nmae: a", 2, "Did you mean 'name'?"),
        ("agents:\n- name: a\n  review:\n    bellow: 1", 4, "Did you mean 'below'?"),
        ("agents:\n- name: a\n  timeout: soon", 3, "not a duration"),
        ("agents:\n- instructions: a", 2, "'name' is missing"),
        ("agents:\n- 5", 2, "should be a mapping"),
        ("agents:\n- name: a\n- name: a", 3, "two agents"),
        ("agents:\n- colector", 2, "Did you mean 'collector'?"),
        ("agents:\n- gone.md", 2, "no agent file"),
        ("agents:\n- name: a/b", 2, "cannot be a name"),
        (A + "name: retinue.x", 2, "reserved"),
        ("agents:\n- name: a\n  tools:\n  - read\n  - Read", 5, "Did you mean 'read'?"),
        ("mcp: {crm: {command: c}}\nagents: [{name: a, tools: [cmr.find]}]", 2, "Did you mean 'crm.find'?"),
        ("agents:\n- name: a\n  delegates: [colector]", 3, "Did you mean 'collector'?"),
        ("agents:\n- name: a\n  command: x\n  tools: [read]", 4, "not a `command`"),
        ("agents:\n- name: a\n  effect: read", 3, "is for a `command`"),
        ("agents:\n- name: a\n  command: echo 'x", 3, "No closing quotation"),
        ("agents:\n- name: a\n  command: ''", 3, "is empty"),
        ("agents:\n- name: a\n  output:\n    type: strng", 4, "Did you mean 'string'?"),
        ("agents:\n- name: a\n  review:\n    when: ${{ steps.x }}", 4, "unknown name 'steps'"),
        (A + "input: {items: {$ref: 'https://schemas.invalid/a'}}", 2, "does not point into"),
        (A + "input: {$ref: '#/$defs/gone'}", 2, "does not point into"),
        (A + "input: {required: posts}", 2, "not a valid JSON Schema"),
        (A + "coordinator: b", 2, "unknown agent 'b'"),
        (A + "coordinator: a\nsteps: [{id: s, agent: a}]", 2, "either `coordinator` or `steps`"),
        (A + "allow: {hosts: ['https://example.org']}", 2, "not a host"),
        (A + "output: ${{ steps.b }}", 2, "unknown step 'b'"),
        (A + "steps:\n- id: a-b\n  agent: a", 3, "first_draft"),
        (A + "steps:\n- id: s", 3, "either `agent` or `tool`"),
        (A + "steps:\n- id: s\n  agent: b", 4, "unknown agent 'b'"),
        (A + "steps:\n- id: s\n  tool: sendmail", 4, "Did you mean 'send_mail'?"),
        ("mcp: {crm: {command: c}}\nsteps: [{id: s, tool: 'crm.*'}]", 2, "no pattern"),
        (A + "steps:\n- {id: s, agent: a}\n- {id: s, agent: a}", 4, "two steps"),
        (A + "steps:\n- {id: s, agent: a, after: t}\n- {id: t, agent: a, input: '${{ steps.s }}'}", 3, "s -> t -> s"),
        (A + "steps:\n- {id: s, agent: a, prompt: x, input: y}", 3, "not both"),
    ],
)
def test_refused(load, text, line, message):
    with pytest.raises(RetinueError) as raised:
        load(text)
    assert str(raised.value).startswith(f"workflows/team.yaml:{line}: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("prompt: ${{ item }}", "step with `for_each`"),
        ("prompt: ${{ steps.frist }}", "Did you mean 'first'"),
        ("prompt: ${{ first }}", "Did you mean 'steps.first'"),
        ("prompt: ${{ run.started }}", "Did you mean 'started_at'"),
        ("input: {a: ['${{ 1 + }}']}", "unexpected"),
        ("after: frist", "Did you mean 'first'"),
        ("when: input.count > 1", "inside"),
        ("when: ${{ input.count }} > 1", "inside"),
        ("for_each: input.posts", "takes a list"),
    ],
)
def test_refused_in_a_step(load, setting, message):
    with pytest.raises(RetinueError, match=f"team.yaml:6: .*{message}"):
        load(A + f"steps:\n- {{id: first, agent: a}}\n- id: second\n  agent: a\n  {setting}")


def test_warnings(load):
    tool, keyword = load("agents:\n- name: a\n  tools: [fetch]\n  output: {requird: [a]}").warnings
    assert tool.startswith("workflows/team.yaml:3: fetch can reach nothing")
    assert keyword.endswith("Did you mean 'required'?")


def test_file_name_must_make_a_name(load):
    with pytest.raises(RetinueError, match="Rename the file"):
        load(A, "my team.yaml")


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("stem.yaml", "name: given\nreveiw: x", "given"),
        ("stem.yaml", "name: [", "stem"),
        ("stem.yml", "- a", "stem"),
        ("stem.md", "---\nname: given\n---", "given"),
        ("stem.md", "plain", "stem"),
    ],
)
def test_team_name(tmp_path, file, text, name):
    (tmp_path / file).write_text(text)
    assert team_name(tmp_path / file) == name
