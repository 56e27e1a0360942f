"""`write`, `edit` and `bash`, the patch that they come to, and `apply`."""

import shutil

import pytest
from lab import by_key, until
from workdirs.coding import POEM, added, bash, coder, contents, edit, folder, git_apply, plays

from retinue import RetinueError
from retinue.testing import Call

EVERY_KIND = r"""
    mv old.txt 'новое имя.txt'; rm gone.txt; chmod +x run.sh; ln -s poem.txt link; printf '\0\1\377' > data.bin
    rm was-file; mkdir was-file; echo inner > was-file/inner; rm -r was-folder; echo flat > was-folder
    rm was-text; ln -s run.sh was-text; : > empty; rm void; printf 'caf\351\n' >> latin.txt; echo x > $'two\nlines'
    mkdir -p build hollow/inside; echo cache > build/cache; mkfifo pipe
"""
SOURCE = {
    "poem.txt": POEM,
    "old.txt": "the same\ntext\n",
    "gone.txt": "x\n",
    "run.sh": "echo hi\n",
    "was-file": "a\n",
    "was-folder/inner": "b\n",
    "was-text": "c\n",
    "void": "",
    "latin.txt": b"\xe9\n",
    "windows.txt": "\ufeffone\r\ntwo\r\nthree\r\n",
    ".gitignore": "\ufeffbuild/\r\n*.env\r\n",
    "private.env": "not copied",
    ".git/config": "not copied",
}


def test_every_kind_of_change_reaches_the_patch_and_the_folder(lab, tmp_path):
    repo = folder(lab, SOURCE)
    before = contents(repo)
    told = plays(
        lab,
        bash(EVERY_KIND),
        [edit("one\ntwo", "uno\ndos", "/workspace/windows.txt"), Call("read", path="/workspace/windows.txt")],
        Call("write", file_path="資料/新.md", content="内容\n", call_reason="The notes belong here."),
        bash("ls -d hollow/inside build/cache private.env; git status --short poem.txt windows.txt; git log --oneline"),
        [Call("glob", pattern="**/*.md"), Call("grep", pattern="dos")],
    )
    run = lab.run(coder(lab, repo))
    assert (run.status, run.workdir, contents(repo)) == ("succeeded", str(repo), before)
    assert "uno" in told[2]
    assert all(said in told[4] for said in ("hollow/inside", "build/cache", "'private.env': No such", " M windows.txt"))
    assert ("資料/新.md" in told[5], "windows.txt:2:dos" in told[5]) == (True, True)

    patched = shutil.copytree(repo, tmp_path / "patched", ignore=shutil.ignore_patterns(".git"))
    git_apply(patched, lab.do.patch(run.run_id))
    assert "資料/新.md" in lab.cli("apply", run.run_id).stdout
    after = contents(repo)
    assert after == contents(patched)
    assert after["windows.txt"] == ("\ufeffuno\r\ndos\r\nthree\r\n".encode(), False)
    assert (after["link"], after["was-text"], after["run.sh"][1]) == ("-> poem.txt", "-> run.sh", True)
    assert (after["data.bin"][0], after["latin.txt"][0]) == (b"\0\1\xff", b"\xe9\ncaf\xe9\n")
    assert before.keys() - after.keys() == {"old.txt", "gone.txt", "was-file", "was-folder/inner", "void"}
    assert {"empty", "two\nlines", "was-file/inner", "was-folder", "новое имя.txt"} < after.keys()
    assert "build/cache" not in after
    assert lab.do.apply(run.run_id).written == []

    shown = lab.cli("show", run.run_id, "coder").stdout
    for said in ("+dos", "old.txt → новое имя.txt", "It is executable.", "It is a binary"):
        assert said in shown
    why = lab.cli("why", run.run_id, "資料/新.md:1").stdout
    assert ("the tool write in coder" in why, "The notes belong here." in why) == (True, True)
    assert [lab.do.why(run.run_id, place).origin for place in ("windows.txt:3", "новое имя.txt:1")] == ["input"] * 2
    assert lab.do.verify(run.run_id).problems == []


def test_a_mistake_changes_nothing_and_says_what_to_do(lab):
    both = [{"old_string": "line 20", "new_string": "end"}, {"old_string": "absent", "new_string": "x"}]
    told = plays(
        lab,
        edit("line 1", "first"),
        Call("multi_edit", file_path="poem.txt", edits=both),
        edit("a", "b", "missing.txt"),
        [Call("write", file_path=path, content="x") for path in ("../out", ".git/hooks/x", "a/.Retinue/x", "/etc/x")],
        bash("echo half >> poem.txt; echo begun; sleep 60", timeout=1500),
        bash("echo half >> poem.txt; head -c 40000000 /dev/zero > large"),
        bash("seq 1000000; echo last >&2; exit 3"),
        edit("line 2\n", "second\n"),
    )
    run = lab.run(coder(lab, folder(lab)))
    assert "11 times" in told[1]
    assert "edit 2 is not in the file" in told[2]
    assert "missing.txt cannot be read" in told[3]
    assert told[4].count("outside the working directory") == 4
    assert told[5].splitlines()[:2] == ["Exit code 124", "begun"]
    assert "large has 38 MiB" in told[6]
    output = [call for call in lab.do.task(run.run_id, "coder").calls if call.name == "bash"][2].result["output"]
    assert (len(output) < 31_000, output[:4], output[-13:]) == (True, "1\n2\n", "1000000\nlast\n")
    assert added(lab, run.run_id) == ["second"]


def test_apply_refuses_what_has_changed_underneath(lab, tmp_path):
    repo = folder(lab, {"poem.txt": POEM, "docs/a.md": "a\n", "other.txt": "o\n"})
    plays(lab, [edit("line 3\n", "three\n"), Call("write", file_path="docs/b.md", content="b\n")])
    run = lab.run(coder(lab, repo)).run_id
    (repo / "poem.txt").write_text("mine\n")
    assert "poem.txt changed in" in lab.cli("apply", run, status=2).stderr
    assert not (repo / "docs/b.md").exists()

    (repo / "poem.txt").write_text(POEM)
    (repo / "docs").rename(tmp_path / "elsewhere")
    (repo / "docs").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RetinueError, match="docs changed in"):
        lab.do.apply(run)
    assert (list(contents(tmp_path / "elsewhere")), (repo / "poem.txt").read_text()) == (["a.md"], POEM)

    (repo / "docs").unlink()
    (repo / "other.txt").write_text("a change of the user's that the run does not touch\n")
    (repo / "poem.txt").chmod(0o600)
    assert lab.do.apply(run).written == ["docs/b.md", "poem.txt"]
    assert (repo / "poem.txt").stat().st_mode & 0o777 == 0o600


def test_a_review_shows_the_diff_and_feedback_goes_on_from_the_files(lab):
    def script(ask):
        turns = {1: bash("echo jane@example.org >> poem.txt"), 3: bash("echo again >> poem.txt")}
        return turns.get(ask.turn, "done")

    lab.model.script, repo = script, folder(lab)
    run = lab.start(coder(lab, repo, "steps: [{id: fix, agent: coder, review: always}]"))
    [review] = lab.reviews(run)
    (repo / "poem.txt").write_text("The source was frozen before this.\n")
    assert [(file.path, file.added) for file in review.changes.files] == [("poem.txt", 1)]
    assert "+[email]" in lab.cli("reviews", run).stdout
    assert (added(lab, run, "fix"), added(lab, run)) == (["jane@example.org"], [])
    assert "has not succeeded" in lab.cli("apply", run, status=2).stderr
    lab.do.decide(review.review_id, "revise", reason="More.")
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert by_key(lab.wait(run))["fix"].status == "succeeded"
    assert added(lab, run) == ["jane@example.org", "again"]


@pytest.mark.slow
def test_setup_builds_what_is_ignored_again_after_a_rollback(new_lab, tmp_path):
    lab = new_lab(env={"RETINUE_WORKDIRS": str(tmp_path / "disk")})
    lab.start_worker()
    told = plays(lab, bash("cat .tool/made; rm -r .tool; sleep 60", timeout=1500), bash("cat .tool/made | tee seen"))
    run = lab.run(coder(lab, repo := folder(lab), setup="'mkdir .tool; echo built > .tool/made'", ignore=".tool"))
    assert ("built" in told[1], added(lab, run.run_id)) == (True, ["built"])
    until(lambda: not list((tmp_path / "disk").glob("*/tasks/*")))
    assert "setup changed poem.txt" in lab.run(coder(lab, repo, setup="'echo x >> poem.txt'")).error


def test_a_folder_that_cannot_be_used_is_refused_at_the_start(lab, tmp_path):
    repo = folder(lab, {"small": "x"})
    for number in range(40):
        (repo / "video").mkdir(exist_ok=True)
        with (repo / f"video/{number}.mp4").open("wb") as sparse:
            sparse.truncate((30 - number % 2) * 2**20)
    with pytest.raises(RetinueError, match=r"may have 1,024 MiB.*The largest paths: video \(1,180 MiB\), small"):
        lab.start(coder(lab, repo))
    by_input = lab.team('workdir: "${{ input.repo }}"\nsteps: [{id: ls, tool: glob, input: {pattern: "*"}}]')
    with pytest.raises(RetinueError, match="may only name a folder in the project"):
        lab.start(by_input, {"repo": str(tmp_path)})
    with pytest.raises(RetinueError, match="is not a folder"):
        lab.start(by_input, {"repo": "absent"})
    assert lab.run(by_input, {"repo": folder(lab).name}).output == ["poem.txt"]
    with pytest.raises(RetinueError, match="bash needs a working directory"):
        lab.start(lab.team("agents: [{name: coder, tools: [bash]}]"))
