"""Team files at work."""

import json

import pytest
from lab import by_key, statuses

from retinue import RetinueError
from retinue.testing import Call


@pytest.fixture(autouse=True)
def echoing(lab):
    lab.model.script = lambda ask: ask.prompt


def test_steps_form_a_graph(lab):
    run = lab.start(
        lab.team("""
        agents: [work, same]
        steps:
          - {id: on, agent: work, input: slow}
          - {id: no, agent: work, for_each: "${{ input.items }}", key: "${{ item }}", on_failure: continue}
          - {id: never, agent: work, when: "${{ steps.no | length > 9 }}"}
          - {id: look, tool: lookup, input: {key: "${{ steps.no[0] }}"}, after: on}
        output: ["${{ steps.look }}", "${{ steps.never }}", "${{ tasks.no | map(attribute='status') | list }}"]
        """),
        {"items": ["a", "bad"]},
    )
    lab.until_status(run, "skipped", "never")
    assert statuses(lab.do.show(run)) == {"on": "running", "no.a": "succeeded", "no.bad": "failed", "never": "skipped"}
    lab.mark("slow")
    assert lab.wait(run).output == ["value of A", None, ["succeeded", "failed"]]


def test_a_pipeline_sees_the_input_and_earlier_outputs(lab):
    run = lab.run(lab.team("agents: [work, {name: second}]"), "hi")
    assert json.loads(run.output) == {"input": "hi", "outputs": {"work": "HI"}}


def test_braces_and_expressions_in_data_reach_the_model_as_typed(lab):
    team = lab.team("""
        agents: [{name: a, instructions: '${{ 1 }} {x}'}]
        steps: [{id: a, agent: a, prompt: '{"action": "x"} ${{ input }}'}]
    """)
    assert lab.run(team, "${{ 7*7 }} 名前").output == '{"action": "x"} ${{ 7*7 }} 名前'
    assert lab.model.asks[0].instructions == "${{ 1 }} {x}"


def test_a_wrong_expression_fails_the_run_with_its_place(lab):
    run = lab.run(lab.team("steps: [{id: s, agent: same, input: '${{ input.nme }}'}]", "wrong"), {"name": 1})
    assert "workflows/wrong.yaml, step s" in run.error
    assert "nme" in run.error


def test_a_broken_file_stops_no_other_team(lab):
    broken = lab.team("agents:\n  - name: a\n    reveiw: always\n")
    with pytest.raises(RetinueError, match=rf"{broken}.yaml:3.*Did you mean 'review'"):
        lab.start(broken)
    assert lab.run(lab.team("agents: [same]"), 1).output == 1
    checked = lab.cli("check", status=1)
    assert (f"{broken}.yaml:3" in checked.stderr, "summed (workflows/teams.py)" in checked.stdout) == (True, True)


def test_a_run_keeps_its_frozen_team_and_a_new_run_takes_the_edit(new_lab):
    lab = new_lab()
    lab.model.script = lambda ask: ask.instructions
    text = "agents: [{name: a, instructions: x, review: always}, {name: b, instructions: old}]"
    worker, run = lab.start_worker(), lab.start(lab.team(text, "t"), "go")
    [review] = lab.reviews(run)
    lab.team("agents: [{name: c, instructions: new}]", "t")
    assert lab.wait(lab.start_plain("t", "go")).output == "new"
    worker.kill()
    lab.do.decide(review.review_id, "approve")
    lab.start_worker()
    assert lab.wait(run).output == "old"


def test_large_values_pass_by_reference(lab):
    team = lab.team("""
        steps:
          - {id: big, tool: repeat, for_each: [a, b, c], input: {text: "${{ item }}", times: 800000}}
          - {id: all, agent: same, input: ["${{ steps.big }}", "${{ input }}"]}
    """)
    run = lab.run(team, "d" * 3_000_000)
    assert run.output == [[letter * 800_000 for letter in "abc"], "d" * 3_000_000]
    assert sum(event.ByteSize() for event in lab.history(run.run_id).events) < 30_000
    assert lab.call(lab.handle(run.run_id).result()) == run.output


def test_an_error_of_5_mb_is_kept_whole_outside_the_history(lab):
    run = lab.run("one", {"agent": "raises", "input": {"text": "oops ", "times": 10**6}})
    assert len(run.tasks[0].error) > 5 * 10**6
    assert sum(event.ByteSize() for event in lab.history(run.run_id).events) < 30_000


def test_a_value_over_the_limit_is_refused(lab):
    run = lab.run(lab.team("steps: [{id: big, tool: repeat, input: {text: ab, times: 17000000}}]"))
    assert "over the limit of 32 MiB" in run.error


def test_the_model_gets_an_excerpt_of_a_long_result_and_reads_on(lab):
    turns = [Call("repeat", text="0123456789", times=100_000), Call("read_more", result="turn.1.0", offset=999_995)]
    lab.model.script = lambda ask: turns[ask.turn - 1] if ask.turn < 3 else ask.news[0]
    run = lab.run(lab.team("agents: [{name: a, tools: [repeat]}]"), "go")
    assert (
        lab.model.asks[1].news[0].endswith('of 1000000. Call read_more(result="turn.1.0", offset=40000) to read on.]')
    )
    assert run.output.startswith("56789\n[Excerpt")
    assert lab.sql("SELECT 1 FROM retinue.snapshots WHERE size = 1000002")


def test_files_given_as_input_reach_the_worker_as_rows_and_artifacts(lab, tmp_path):
    (tmp_path / "rows.csv").write_bytes("\ufeffid;text\r\n1;名前\r\n".encode())
    (tmp_path / "note.txt").write_text("a note")
    team = lab.team("""
        steps: [{id: note, tool: read, input: {path: "${{ input.note.artifact }}"}}]
        output: ["${{ input.rows }}", "${{ steps.note }}"]
    """)
    run = lab.json("run", team, "-i", f"rows=@{tmp_path}/rows.csv", "-i", f"note=@{tmp_path}/note.txt")
    assert run["output"] == [[{"id": "1", "text": "名前"}], "a note"]


def test_an_agent_file_runs_alone_and_in_a_team(lab):
    text = "---\nname: auditor\ndescription: Use for audits. Triggers on: GDPR\ntools: Grep, Bash\n---\n审计"
    (lab.project / "auditor.md").write_text(text, "utf-8-sig", newline="\r\n")
    lab.model.script = lambda ask: Call("grep", pattern="^def pay") if ask.turn == 1 else ask.instructions + ask.prompt
    alone = lab.cli("run", "auditor.md", "-i", "prompt=!")
    assert (alone.stdout, "Bash" in alone.stderr, lab.model.asks[0].tools) == ("审计!\n", True, ["grep"])
    assert lab.run(lab.team("agents: [auditor.md]"), "?").output == "审计?"


def test_a_command_is_a_subagent(lab):
    script = "import sys; print('careful', file=sys.stderr); print(sys.stdin.read().upper())"
    run = lab.run(lab.team(f"agents: [{{name: shout, command: [python3, -c, {json.dumps(script)}]}}]"), "$(id) é")
    assert run.output == "$(ID) É"
    assert "careful" in lab.events(run.run_id, "tool_call_finished")[0].payload["stderr"]["summary"]


def test_a_failed_command_is_retried_only_if_its_effect_allows(lab):
    team = "agents: [{name: c, command: [sh, -c, 'echo no >&2; exit 3'], backoff: {initial: 10ms}, effect: %s}]"
    read = lab.run(lab.team(team % "read"), "")
    assert (read.tasks[0].retry_count, "exited with status 3. no" in read.error) == (2, True)
    assert lab.reviews(lab.start(lab.team(team % "once"), ""))[0].kind == "unknown_effect"


def test_the_workspace_records_who_wrote_and_read_and_a_retry_makes_no_duplicate(lab, tmp_path):
    team = lab.team("""
        agents: [caller, {name: reader, tools: [read, write_artifact, list_artifacts]}]
        steps:
          - id: writer
            agent: caller
            input: [{write: a/n.md, content: one}, {write: a/n.md, content: two}, {write: raw, content: [0, 255]},
                    {fail_once: once}, {read: a/n.md, version: 1}, {read: raw}]
          - {id: reader, agent: reader, after: writer}
    """)
    turns = [[Call("list_artifacts"), Call("read", path="a/n.md")], Call("write_artifact", name="../x", content="")]
    lab.model.script = lambda ask: turns[ask.turn - 1] if ask.turn < 3 else ask.news[0]
    run = lab.run(team)
    assert by_key(run)["writer"].output == [1, 2, 1, "one", [0, 255]]
    assert (lab.model.asks[1].news, "cannot name an artifact" in run.output) == (['["a/n.md","raw"]', "two"], True)
    touched = lab.events(run.run_id, "artifact_written", "artifact_read")
    assert [(e.task_key, e.event_type[9:], e.payload["version"]) for e in touched if e.payload["name"] != "raw"] == [
        ("writer", "written", 1), ("writer", "written", 2), ("writer", "read", 1), ("reader", "read", 2),
    ]  # fmt: skip
    lab.cli("artifacts", run.run_id, "--save", tmp_path)
    assert ((tmp_path / "a/n.md").read_text(), (tmp_path / "raw").read_bytes()) == ("two", b"\0\xff")
