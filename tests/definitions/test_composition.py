"""What `check` makes of groups, loops, teams that call teams, and the shortest team."""

import textwrap

import pytest

from retinue.definitions.documents import Document
from retinue.definitions.expressions import render
from retinue.definitions.project import Project
from retinue.definitions.schemas import schema_errors
from retinue.definitions.team_format import team_json_schema
from retinue.inspection.graph import mermaid
from retinue.types.errors import RetinueError
from retinue.types.messages import TaskRequest

A = "agents: [{name: a}]\n"
SHORTEST = """
    team:
      name: newsroom
      coordinator: orchestrator
      agents:
        - name: researcher
          description: Finds sources.
          tools: [read]
          max_retries: 3
        - name: writer
          description: Writes the article.
      state_store: postgres
    audit: {enabled: true}
"""


@pytest.fixture
def project(tmp_path):
    def project(**files):
        (tmp_path / "workflows").mkdir(exist_ok=True)
        for name, text in files.items():
            suffix = "py" if "import" in text else "yaml"
            (tmp_path / f"workflows/{name}.{suffix}").write_text(textwrap.dedent(text).lstrip("\n"))
        return Project(tmp_path)

    return project


def test_a_group_waits_for_what_its_steps_need_from_outside(project):
    text = """
        agents: [{name: a}]
        steps:
          - {id: x, agent: a}
          - {id: y, agent: a}
          - id: g
            for_each: [1]
            steps:
              - {id: y, agent: a}
              - {id: h, steps: [{id: z, agent: a, prompt: "${{ steps.y }}", after: x}]}
    """
    group = project(t=text).load("t").spec.steps[2]
    inner = group.steps[1]
    assert (group.needs, inner.needs, inner.outer_needs) == (["x"], ["y"], ["x"])
    assert (inner.steps[0].outer_needs, group.steps[0].input) == (["x", "y"], "${{ item }}")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{id: s, agent: a, steps: [{id: t, agent: a}]}", "give 's' either"),
        ("{id: s, steps: []}", "at least 1 item"),
        ("{id: s, prompt: x, steps: [{id: t, agent: a}]}", "a group takes no `prompt`"),
        ("{id: s, agent: a, output: x}", "`output` is for a group"),
        ("{id: s, steps: [{id: t, agnt: a}]}", "unknown key 'agnt'. Did you mean 'agent'"),
        ("{id: s, steps: [{id: t, agent: b}]}", "unknown agent 'b'"),
        ("{id: s, steps: [{id: t, agent: a}], review: {below: 0.5}}", "no confidence of its own"),
        ("{id: s, steps: [{id: t, agent: a, prompt: '${{ item }}'}]}", "only in a step with `for_each`"),
        ("{id: s, steps: [{id: t, agent: a}]}, {id: u, agent: a, prompt: '${{ steps.t }}'}", "unknown step 't'"),
        ("{id: s, agent: a, prompt: '${{ round }}'}", "only within a step with `repeat`"),
        ("{id: s, agent: a, repeat: {until: '${{ steps.s }}'}}", "'max' is missing"),
        ("{id: s, agent: a, repeat: 3}", r"like \{max: 3\}"),
        ("{id: s, agent: a, repeat: {max: 0}}", "greater than or equal to 1"),
        ("{id: s, agent: a, repeat: {max: 1001}}", "less than or equal to 1000"),
        ("{id: s, agent: a, repeat: {max: 2, on_max: fail}}", "would always fail"),
        ("{id: s, agent: a, repeat: {max: 2, until: steps.s}}", "`until` takes one expression"),
        ("{id: s, agent: a, repeat: {max: 2}, prompt: '${{ last.t }}'}", "`last` has only the loop's steps"),
        ("{id: s, agent: a, repeat: {max: 2}, prompt: '${{ steps.s }}'}", "write `last.ID`"),
        ("{id: s, repeat: {max: 700}, steps: [{id: a, agent: a}, {id: b, agent: a}, {id: c, agent: a}]}", "be 666"),
        ("{id: g, steps: [" * 11 + "{id: s, agent: a}" + "]}" * 11, "nested 10 deep"),
        ("{id: s, team: othr}", "unknown team 'othr'. Did you mean 'other'"),
        ("{id: s, agent: other}", "Write `team: other`"),
        ("{id: s, team: t}", "team t calls itself without end: t -> t"),
        ("{id: s, team: t, when: '${{ true }}', for_each: [1]}", "without end"),
    ],
)
def test_a_mistake_is_reported_with_its_line(project, step, message):
    with pytest.raises(RetinueError, match=f"^workflows/t.yaml:2: .*{message}"):
        project(t=f"{A}steps: [{step}]", other=A).load("t")


def test_calls_without_end_are_found_through_groups_and_python(project):
    code = """
        from retinue import team

        @team
        async def middle(run, n):
            %s
            return await run.call("first", n)
    """
    first = "steps: [{id: g, repeat: {max: 2}, steps: [{id: s, team: middle}]}]"
    with pytest.raises(RetinueError, match=r"without end: (first -> middle -> first|middle -> first -> middle)"):
        project(first=first, code=code % "n += 1", top="steps: [{id: s, team: first}]").load("top")


def test_a_call_that_a_condition_can_end_is_allowed(project):
    code = """
        from retinue import team

        async def helper(run):
            return await run.map(NAME, [])

        NAME = "by_list"

        @team
        async def guarded(run, n):
            if n == 0:
                return await helper(run)
            return await run.call(guarded, n - 1)
    """
    found = project(by_list="steps: [{id: s, team: by_list, for_each: '${{ input.parts }}'}]", code=code)
    assert list(found.load("guarded").spec.teams) == ["guarded", "by_list"]


def test_a_sub_team_has_the_runs_model_unless_it_names_one(project):
    top = "model: openai:top\nsteps: [{id: s, team: plain}, {id: t, team: own}]"
    teams = project(top=top, plain=A, own=f"model: openai:own\n{A}").load("top").spec.teams
    assert (teams["plain"].model, teams["own"].model) == (["openai:top"], ["openai:own"])


@pytest.mark.parametrize(
    "text", ["last.a", "last['a']", "last.count", "last and last.a.b", "last.a.b if last.a else null"]
)
def test_before_the_first_round_there_is_null(text):
    assert render(f"${{{{ {text} }}}}", {"last": None}, where="") is None


def test_the_shortest_team(project):
    found = project(short=SHORTEST)
    loaded = found.load("newsroom")
    lead = found.resolve(loaded.spec, TaskRequest(key="", agent="orchestrator"))
    assert (lead.delegates, lead.instructions[:22]) == (["researcher", "writer"], "You coordinate a team.")
    assert loaded.spec.agents["writer"].instructions.endswith("Writes the article.")
    assert [warning.partition(". Remove")[0] for warning in loaded.warnings] == [
        "workflows/short.yaml:11: `state_store` has no effect: the record is always on, in Postgres",
        "workflows/short.yaml:12: `audit` has no effect: the record is always on, in Postgres",
    ]
    assert schema_errors(team_json_schema(), Document(textwrap.dedent(SHORTEST), "").data()) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("team:\n  coordinator: manger\n  agents: [{name: manager}]", ":2: unknown agent 'manger'. Did you mean"),
        ("team:\n  coordinator: orchestrator", ":2: 'orchestrator' has nobody to delegate to"),
        (f"team:\n  {A}{A}", ":3: 'agents' is given twice"),
        ("team:\n  agents:\n    - {name: a, tols: []}", ":3: unknown key 'tols'"),
        (f"team: newsroom\n{A}", ":1: .*write `name:`"),
    ],
)
def test_a_mistake_in_the_shortest_team(project, text, message):
    with pytest.raises(RetinueError, match=message):
        project(t=text).load("t")


def test_the_graph(project):
    top = """
        agents: [{name: 'a"<b>', delegates: [other]}]
        steps:
          - {id: end, tool: read}
          - id: polish
            repeat: {max: 4, until: "${{ steps.check }}"}
            steps:
              - {id: draft, agent: 'a"<b>', after: end}
              - {id: check, team: other, input: "${{ steps.draft }}"}
    """
    found = project(top=top, other="coordinator: orchestrator\nagents: [{name: a}]")
    assert mermaid([found.load("top").spec], found.call_graph()) == textwrap.dedent("""\
        flowchart TD
          subgraph team1 ["top"]
            n1["end<br>tool read"]
            subgraph n2 ["polish, loop of up to 4 rounds"]
              n3("draft<br>a#34;#60;b#62;")
              n4[["check<br>team other"]]
            end
          end
          subgraph team2 ["other"]
            n5("orchestrator")
            n6("a")
          end
          n1 --> n3
          n4 -.-> team2
          n3 --> n4
          n3 -.-> team2
          n5 -.-> n6""")
