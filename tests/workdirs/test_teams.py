"""How files pass from task to task: along steps, through merges, groups and children, and into reruns and forks."""

import pytest
from lab import statuses
from workdirs.coding import added, bash, folder

from retinue import RetinueError
from retinue.settings import Settings
from retinue.testing import Call

KEY = {"RETINUE_KEY": "k" * 32}

FIXERS = """
workdir: %s
agents: [{name: shell, tools: [bash]}]
steps:
  - {id: fix, agent: shell, for_each: "${{ input.commands }}", prompt: "${{ item }}"}
  - {id: review, agent: shell, after: fix, prompt: "git diff | grep '^+[a-z]'; cat new.txt"}
"""
NO_REVIEWER = FIXERS.partition("  - {id: review")[0]


def obey(ask):
    """Runs its prompt as a command, and answers with the output."""
    return bash(ask.prompt) if ask.turn == 1 else ask.news[0].strip()


@pytest.fixture(autouse=True)
def obedient_model(lab):
    lab.model.script = obey


def change(number, text):
    return f"sed -i '{number}s/.*/{text}/' poem.txt"


def delegate(input, agent="shell"):
    return Call("delegate", agent=agent, input=input)


def ran(run):
    return [task.key for task in run.tasks if task.key and not task.reused_from]


def test_three_fixers_are_merged_for_a_reviewer_and_a_fork_runs_one(lab):
    commands = [change(2, "second"), change(19, "nineteenth"), "echo new > new.txt"]
    run = lab.run(lab.team(FIXERS % folder(lab).name), {"commands": commands})
    assert run.output.split() == ["+second", "+nineteenth", "new"]
    assert added(lab, run.run_id) == ["new", "second", "nineteenth"]
    assert added(lab, run.run_id, "fix.1") == ["nineteenth"]
    writers = [lab.do.why(run.run_id, f"poem.txt:{number}").path[0].task_key for number in (2, 19, 3)]
    assert writers == ["fix.0", "fix.1", ""]

    commands[1] = change(18, "eighteenth")
    assert lab.do.forecast(run.run_id, {"commands": commands}).to_run == ["fix.1"]
    fork = lab.wait(lab.do.fork(run.run_id, {"commands": commands}))
    assert ran(fork) == ["fix.1", "review"]
    assert fork.output.split() == ["+second", "+eighteenth", "new"]
    assert lab.do.why(fork.run_id, "poem.txt:2").path[0].task_key == "fix.0"
    assert lab.do.verify(fork.run_id).ok


@pytest.mark.parametrize("steps", [FIXERS, pytest.param(NO_REVIEWER, marks=pytest.mark.slow)], ids=["step", "end"])
def test_a_conflict_names_the_files_and_the_tasks(lab, steps):
    commands = [change(2, "mine"), "echo new > new.txt", change(2, "yours")]
    run = lab.wait(lab.start(lab.team(steps % folder(lab).name), {"commands": commands}))
    assert (run.status, run.error_type, run.traceback) == ("failed", "MergeConflict", None)
    assert "conflict in poem.txt. They were made by fix.0, fix.2." in run.error
    assert added(lab, run.run_id, "fix.2") == ["yours"]
    with pytest.raises(RetinueError, match="succeeded"):
        lab.do.apply(run.run_id)


@pytest.mark.slow
def test_a_step_sees_only_what_it_waits_for_and_a_round_the_one_before(lab):
    team = f"""
    workdir: {folder(lab, {"log": ""}).name}
    agents: [{{name: shell, tools: [bash]}}, {{name: broken, command: [sh, -c, 'touch lost; false'], max_retries: 0}}]
    steps:
      - {{id: a, agent: shell, prompt: touch a}}
      - {{id: apart, agent: shell, prompt: touch apart; ls}}
      - {{id: skipped, agent: shell, after: a, when: "${{{{ false }}}}", prompt: touch skipped}}
      - {{id: fails, agent: broken, after: skipped, on_failure: continue}}
      - id: loop
        after: fails
        repeat: {{max: 3}}
        steps:
          - {{id: add, agent: shell, prompt: echo again >> log}}
          - {{id: beside, agent: shell, prompt: "touch round${{{{ round }}}}"}}
      - {{id: look, agent: shell, after: loop, prompt: ls; cat log}}
    output: "${{{{ [steps.apart, steps.look] }}}}"
    """
    run = lab.run(lab.team(team))
    apart, look = (text.split() for text in run.output)
    assert (apart, look) == (["apart", "log"], ["a", "log", "round1", "round2", "round3", *["again"] * 3])
    assert added(lab, run.run_id, "loop") == ["again"] * 3
    assert b"apart" in lab.do.patch(run.run_id)
    assert lab.do.why(run.run_id, "log:2").path[0].task_key == "loop/add.2"
    assert lab.do.verify(run.run_id).ok
    assert lab.do.forecast(run.run_id).to_run == ["fails"]


@pytest.mark.slow
def test_children_and_a_team_as_a_delegate_hand_their_changes_back(lab):
    inner = lab.team("""
    workdir: unused
    agents: [{name: shell, tools: [bash]}]
    steps: [{id: copy, agent: shell, prompt: cp begun from-team}]
    """)
    team = f"""
    workdir: {folder(lab).name}
    agents:
      - {{name: lead, instructions: Lead., tools: [bash], delegates: [shell, {inner}]}}
      - {{name: shell, tools: [bash]}}
    steps: [{{id: lead, agent: lead}}]
    """
    turns = [
        bash("echo begun > begun"),
        [delegate(change(2, "mine")), delegate("cp begun from-child"), delegate({}, inner)],
        [delegate(change(5, "first")), delegate(change(5, "second"))],
        bash("cat from-child from-team; grep -v line poem.txt"),
    ]
    heard = {}

    def script(ask):
        if "Lead." not in ask.instructions:
            return obey(ask)
        heard[ask.turn] = ask.news
        return turns[ask.turn - 1] if ask.turn <= len(turns) else ask.news[0]

    lab.model.script = script
    run = lab.run(lab.team(team))
    assert run.output.split()[:3] == ["begun", "begun", "mine"]
    assert run.output.split()[3:] in (["first"], ["second"])
    assert sum("conflict in poem.txt" in news for news in heard[4]) == 1
    assert lab.do.why(run.run_id, "from-team:1").path[0].task_key == f"lead/{inner}.0/copy"
    fork = lab.wait(lab.do.fork(run.run_id))
    assert (ran(fork), lab.do.patch(fork.run_id)) == ([], lab.do.patch(run.run_id))
    assert lab.do.verify(fork.run_id).ok

    without = lab.wait(lab.start(lab.team(f"steps: [{{id: inner, team: {inner}}}]")))
    assert "Give the run's team a `workdir`" in without.error


@pytest.mark.slow
def test_a_rerun_keeps_the_frozen_source_unless_it_is_refreshed(lab):
    repo = folder(lab)
    run = lab.run(lab.team(FIXERS % repo.name), {"commands": ["head -1 poem.txt > new.txt"]}).run_id
    (repo / "poem.txt").write_text("changed\n")
    lab.do.fail(run, "review")
    again = lab.wait(lab.do.rerun(run))
    assert (ran(again), again.output) == (["review"], "line 1")
    refreshed = lab.wait(lab.do.rerun(run, refresh=True))
    assert (ran(refreshed), refreshed.output) == (["fix.0", "review"], "changed")


PYTHON = {
    "activities/hands.py": """
        from retinue import Task, subagent

        @subagent
        async def hand(task: Task, command: str) -> str:
            return (await task.workdir.bash(command)).output
    """,
    "workflows/hands.py": """
        from activities.hands import hand
        from retinue import Run, team

        @team(workdir="repo")
        async def tidy(run: Run) -> None:
            await run.call(hand, "cat a b > both; rm a b")

        @team(workdir="repo")
        async def hands(run: Run) -> str:
            await run.map(hand, ["cut -c1-6 secret > a", "cut -c7- secret > b"])
            await run.call(tidy)
            return await run.call(hand, "ls")
    """,
    "repo/secret": "plumed heron\n",
}


@pytest.mark.slow
def test_a_python_teams_files_are_encrypted_exported_verified_and_forgotten(new_lab, tmp_path):
    lab = new_lab(files=PYTHON, env=KEY)
    lab.start_worker()
    run = lab.run("hands")
    assert (run.output.split(), set(statuses(run).values())) == (["both", "secret"], {"succeeded"})
    patch = lab.do.patch(run.run_id)
    assert added(lab, run.run_id) == ["plumed", " heron"]
    assert not lab.sql("SELECT 1 FROM retinue.snapshots WHERE position('heron'::bytea IN body) > 0")
    lab.cli("export", run.run_id, tmp_path / "run")

    other = new_lab(files=PYTHON, env=KEY)
    other.cli("import", tmp_path / "run")
    assert (other.do.patch(run.run_id), other.do.verify(run.run_id).ok) == (patch, True)
    content = Settings(lab.project, lab.env).keyring.digester.digest(b"plumed\n heron\n")
    assert other.sql("DELETE FROM retinue.snapshots WHERE digest = $1 RETURNING 1", content)
    assert not other.do.verify(run.run_id).ok

    lab.cli("forget", run.run_id, "--yes")
    assert not lab.sql("SELECT 1 FROM retinue.snapshots WHERE digest = $1", content)
    assert "forgotten" in lab.cli("patch", run.run_id, status=None).stderr


@pytest.mark.slow
def test_why_takes_a_files_path_from_outside_the_folder_too(lab):
    repo = folder(lab)
    run = lab.run(lab.team(FIXERS % repo.name), {"commands": [change(2, "second")]}).run_id
    for path in (f"{repo.name}/poem.txt", f"./{repo.name}/poem.txt", repo / "poem.txt"):
        assert [hop.task_key for hop in lab.do.why(run, f"{path}:2").path] == ["fix.0"]
    assert not lab.do.why(run, "elsewhere/poem.txt:2").path
