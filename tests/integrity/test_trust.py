"""An imported run starts the commands and MCP servers of its file only when told."""

import pytest
from lab import until

from retinue import RetinueError
from retinue.settings import Settings

pytestmark = pytest.mark.slow

INNER = r"""
agents: [{name: hider, command: [echo, "one\n\e[2Ktwo"]}]
"""
OUTER = """
mcp: {crm: {command: crm-mcp, args: [--stdio], env: {TOKEN: "${CRM_TOKEN}"}}}
allow: {folders: [workflows]}
agents: [{name: noter, command: [sh, -c, "echo ran >> ran.txt"], effect: read}]
steps:
  - {id: note, agent: noter, input: "${{ input.n }}"}
  - {id: never, team: inner, when: false}
"""
NAMED = [
    "command noter: sh -c 'echo ran >> ran.txt'",
    "MCP server crm: crm-mcp --stdio, with variables 'TOKEN=${CRM_TOKEN}'",
    "folders to read: workflows",
    r"team inner, command hider: echo 'one\n\x1b[2Ktwo'",
]


@pytest.fixture(scope="module")
def foreign(shared_lab, tmp_path_factory):
    shared_lab.team(INNER, "inner")
    run = shared_lab.run(shared_lab.team(OUTER, "outer"), {"n": 1})
    assert run.status == "succeeded", run.error
    return shared_lab.do.export(run.run_id, tmp_path_factory.mktemp("foreign"))


@pytest.fixture
def wary(new_lab):
    return new_lab(files={"retinue.yaml": "trust_imports: false"})


def test_nothing_of_the_file_starts_until_it_is_trusted(wary, foreign):
    wary.start_ready_worker()
    said = wary.cli("import", foreign.path).stderr
    assert [line.strip() for line in said.splitlines()[1:-1]] == NAMED and "--trust" in said
    for command in (["fork", "-i", "n=2"], ["rerun"], ["fork", "--dry-run"]):
        said = wary.cli(command[0], foreign.run_id, *command[1:], status=2).stderr
        assert all(line in said for line in NAMED) and "--trust" in said
    assert NAMED[0] in wary.cli("eval", "outer", status=2).stderr
    assert not (wary.project / "ran.txt").exists()

    assert NAMED[0] in wary.cli("fork", foreign.run_id, "-i", "n=2", "--trust", "--id", "mine").stderr
    assert (wary.project / "ran.txt").read_text() == "ran\n"
    assert "imported" not in wary.cli("fork", "mine", "-i", "n=3").stderr
    wary.cli("rerun", foreign.run_id, status=2)
    assert wary.json("import", foreign.path, "--trust")[0]["needs_trust"] == []
    wary.cli("rerun", foreign.run_id)


def test_a_start_through_temporal_is_refused_too(wary, foreign):
    wary.start_ready_worker()
    wary.do.import_run(foreign.path)
    wary.start_plain("outer", {"n": 1}, foreign.run_id)
    until(lambda: wary.events(foreign.run_id, "request_refused"))
    assert wary.do.show(foreign.run_id).seal == foreign.seal


def test_latest_takes_the_projects_own_team(wary, foreign):
    wary.do.import_run(foreign.path)
    wary.team("steps: [{id: note, agent: same, input: mine}]", "outer")
    assert wary.json("fork", foreign.run_id, "--latest")["output"] == "mine"


def test_an_archive_changes_nobodys_trust(wary, foreign):
    wary.team("agents: [{name: own, command: [echo, hello]}]", "own")
    own = wary.json("run", "own")["run_id"]
    wary.do.import_run(foreign.path)
    files = wary.do.archive([own, foreign.run_id]).archived
    assert [wary.do.import_run(file.path).needs_trust for file in files] == [[], NAMED]
    with pytest.raises(RetinueError, match="--trust"):
        wary.do.fork(foreign.run_id)


def test_a_project_without_the_setting_is_only_told(empty, foreign):
    assert "--trust" not in empty.cli("import", foreign.path).stderr
    assert empty.do.forecast(foreign.run_id).needs_trust == NAMED
    assert NAMED[0] in empty.cli("rerun", foreign.run_id, "--dry-run").stderr


def test_a_new_project_has_the_setting(lab, tmp_path):
    lab.cli("init", tmp_path / "new")
    assert Settings(tmp_path / "new").config.trust_imports is False
