"""The manual's examples, run as they are printed."""

import re
import shlex
import subprocess
import sys
from itertools import takewhile

import pytest
from lab import ROOT, open_lab
from office import picture

from retinue.testing import Answer, Call

STAND_INS = {
    "activities/stand_ins.py": """
        from retinue import subagent, tool

        @tool(effect="read")
        def lookup_policy() -> str:
            return "Be kind."

        @tool
        def send_mail(to: str, body: str) -> str:
            return "sent"

        @subagent
        def collector(topic):
            return topic
    """,
    "papers/a.txt": "A paper.",
    "posts.csv": "id,text\n1,hello\n",
}


def files_of(page):
    return {name: text for text, name in re.findall(r"```\w+\n(# (\S+\.(?:yaml|py))\n.*?)```", read(page), re.DOTALL)}


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", read(page), re.DOTALL)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def agreeable(ask):
    schemas = str(ask.body.get("tools"))
    answers = {
        "'allow'": {"allow": True},
        "'billing'": "billing",
        "'statement'": {"statement": ""},
        "'fair'": {"fair": True},
    }
    return Answer(next((answer for word, answer in answers.items() if word in schemas), "fine"))


def test_the_quickstart(new_lab, tmp_path):
    lab = new_lab(source=tmp_path, files=files_of("quickstart.md"))
    lab.model.script = agreeable
    printed = {}
    for words in commands_of("quickstart.md"):
        if words[0] == "reviews":
            lab.start_ready_worker()
            lab.reviews("monday")
        waits = "--timeout" in words
        printed[words[0]] = lab.cli(*([*words[:-1], "1s"] if waits else words), status=3 if waits else 0).stdout
    assert printed["wait"] == "fine\n"
    assert "Would reuse 2 tasks: sort.0, sort.1\n" in printed["fork"]
    assert "Would run 1 task: sort.2\n" in printed["fork"]
    assert (lab.project / "board.txt").read_text() == "Good morning\n"


@pytest.mark.slow
def test_the_python_page(new_lab, tmp_path):
    lab = new_lab(source=tmp_path, files=files_of("python.md") | files_of("control.md"))
    lab.model.script = agreeable
    lab.start_ready_worker()
    [words] = commands_of("python.md")
    assert lab.json(*words)["output"] == ["tea", "coffee"]

    def python(*args):
        return subprocess.run([sys.executable, *args], cwd=lab.project, env=lab.env, capture_output=True, text=True)

    assert python("ask.py").stdout.startswith("succeeded ['tea']")
    assert "1 passed" in python("-m", "pytest", "-q", "--basetemp", tmp_path / "inner").stdout


@pytest.mark.slow
def test_the_messages_page(new_lab, tmp_path):
    lab = new_lab(source=tmp_path, files=files_of("messages.md"))
    lab.start_ready_worker()
    assert [lab.cli(*words).stdout for words in commands_of("messages.md")] == ["quote-17\n", "", "true\n"]


@pytest.mark.slow
def test_the_working_directories_page(new_lab, tmp_path):
    page = "working-directories.md"
    lab = new_lab(source=tmp_path, files=files_of(page) | {"repo/prices.py": "a = 1\nb = 2\n"})
    fix = Call("edit", file_path="prices.py", old_string="2", new_string="3", call_reason="Two was too few.")
    lab.model.script = lambda ask: fix if "edit" in ask.tools and ask.turn == 1 else "fine"
    lab.cli("check")
    printed = {words[0]: lab.cli(*takewhile(lambda word: word != "#", words)).stdout for words in commands_of(page)}
    assert ("+b = 3" in printed["patch"], "Two was too few." in printed["why"]) == (True, True)
    assert (lab.project / "repo/prices.py").read_text() == "a = 1\nb = 3\n"


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    [agent_file] = re.findall(r"```markdown\n(.*?)```", read("team-files.md"), re.DOTALL)
    files = files_of("team-files.md") | STAND_INS | {".claude/agents/auditor.md": agent_file}
    folder = tmp_path_factory.mktemp("lab")
    with open_lab(folder, retinue_servers, source=folder, files=files) as lab:
        lab.env["PATH"] = f"{sys.prefix}/bin:{lab.env['PATH']}"
        lab.model.script = agreeable
        lab.start_ready_worker()
        yield lab


@pytest.mark.parametrize("team", ["newsroom", "essay", "lint", "research", "shortest"])
def test_the_team_file_examples(lab, team):
    """`triage` runs below. `support` names servers that do not exist, so it is only loaded, in the unit tests."""
    assert "fine" in str(lab.run(team, "a topic").output)


@pytest.mark.parametrize("words", commands_of("team-files.md"), ids=lambda words: words[1])
def test_the_team_file_commands(lab, words):
    assert lab.cli(*words, "--model", "openai-chat:gpt-4o").stdout == "fine\n"


@pytest.mark.slow
def test_the_documents_page(lab):
    for name, text in files_of("documents.md").items():
        (lab.project / name).write_text(text)
    (lab.project / "receipts").mkdir()
    (lab.project / "receipts/taxi.png").write_bytes(picture())
    (lab.project / "rows.csv").write_text("Invoice No.;Amount\n007;1.234,50\n")
    lab.model.script = lambda ask: {"total": 12} if ask.images else ask.prompt
    assert lab.json("run", "receipts", "-i", "files=@receipts/")["output"] == [{"total": 12}]
    assert '"007", "amount": 1234.5' in lab.json("run", "payments", "-i", "rows=@rows.csv")["output"]
    lab.model.script = agreeable


def test_links_lead_somewhere():
    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


@pytest.mark.slow
def test_the_streaming_page(new_lab, tmp_path):
    team = {"workflows/answer.yaml": "agents: [{name: writer, instructions: Answer.}]"}
    lab = new_lab(source=tmp_path, files=files_of("live.md") | team)
    lab.model.script = lambda ask: "Air scatters blue light most."
    lab.start_ready_worker()
    done = subprocess.run([sys.executable, "watch.py"], cwd=lab.project, env=lab.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Air scatters blue light most.", "")
    assert lab.model.asks[0].body["stream"]
