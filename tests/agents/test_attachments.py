"""Images and documents on their way to a model: `attach`, `read`, tool results and `task.ask`."""

import json
import textwrap
from base64 import b64encode

import pytest
from lab import MODELS, Hold, open_lab, until
from office import letter, opened, picture, scan, screenshot, workbook

from retinue import RetinueError
from retinue.agents.gateway.requests import most_input_tokens
from retinue.journal.tokens import file_tokens, image_tokens
from retinue.testing import Call

FILES = {
    "retinue.yaml": "mask: {before_model: true, patterns: ['AAAA']}",
    "activities/eyes.py": """
        from pathlib import Path
        from PIL import Image
        from pydantic_ai import Agent, BinaryContent
        from retinue import Task, subagent, tool

        def shot():
            return Path("files/shot.png").read_bytes()

        def in_form(form):
            return {
                "bytes": shot(),
                "pillow": Image.open("files/shot.png"),
                "binary": BinaryContent(shot(), media_type="image/png"),
                "list": ["From ada@example.org", BinaryContent(shot(), media_type="image/png")],
                "nested": {"from": "ada@example.org", "shots": [shot()]},
            }[form]

        @tool(effect="read")
        def capture(form: str):
            return in_form(form)

        viewer = subagent(Agent(tools=[capture]), name="viewer")

        @subagent
        async def asker(task: Task, form: str):
            if form == "attach":
                return await task.ask(Agent(), "Look.", attach=task.attachments)
            return await task.ask(Agent(), in_form(form))
    """,
    "workflows/looking.py": """
        from activities.eyes import asker, viewer
        from retinue import Run, team

        @team
        async def asking(run: Run, form: str, file: str | None = None):
            return await run.call(asker, form, attach=file)

        @team
        async def viewing(run: Run, files: list[dict]):
            return await run.map(viewer, files, attach=lambda file: file)
    """,
}
EACH = """
input: {type: object, properties: {files: {type: array}}}
agents: [{name: a}]
steps: [{id: s, agent: a, for_each: "${{ input.files }}", prompt: Read it., attach: "${{ item }}"}]
"""
ONE = """
allow: {folders: [files]}
agents: [{name: a, tools: [read, capture]}]
steps: [{id: s, agent: a, prompt: Look., attach: "${{ input }}"}]
"""
SHOT = screenshot()


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        write(lab, "files", {"shot.png": SHOT, "scan.pdf": scan(2)})
        lab.start_ready_worker()
        yield lab


def write(lab, folder, files):
    (lab.project / folder).mkdir(exist_ok=True)
    for name, content in files.items():
        (lab.project / folder / name).write_bytes(content)


def sizes(ask):
    return [opened(image).size for image in ask.images]


def test_a_folder_is_attached_file_by_file_and_a_fork_redoes_only_the_changed_one(lab):
    files = {"1.png": picture(), "2.pdf": scan(2), "3.xlsx": workbook(A=[["sum"], [9137]]), "4.docx": letter()}
    write(lab, "inbox", files)
    lab.model.script = lambda ask: f"{len(ask.images)} images. " + ("It is 9137." if "9137" in ask.prompt else "")
    run = lab.json("run", lab.team(EACH), "-i", "files=@inbox/")
    assert run["output"] == ["1 images. ", "2 images. ", "0 images. It is 9137.", "0 images. "]
    assert 'Read it.\n\n[attached: 3.xlsx]\n[sheet "A"]\nsum\n9137\n' in [ask.prompt for ask in lab.model.asks]
    why = lab.do.why(run["run_id"], "9137")
    assert (why.origin, why.path[-1].name) == ("input", "3.xlsx")
    shown = lab.cli("show", run["run_id"], "s.0", "--full").stdout
    assert "[image/png, " in shown and "iVBOR" not in shown

    lab.model.asks.clear()
    write(lab, "inbox", {"1.png": picture((300, 200))})
    fork = lab.json("fork", run["run_id"], "-i", "files=@inbox")
    assert list(map(sizes, lab.model.asks)) == [[(300, 200)]]
    assert "$attach[0].sha256" in lab.cli("diff", run["run_id"], fork["run_id"]).stdout
    lab.cli("verify", fork["run_id"])


def test_a_figure_that_a_model_may_have_seen_is_not_called_invented(lab):
    lab.model.script = lambda ask: Call("read", path="files/scan.pdf", pages="2") if ask.turn == 1 else "It is 4711."
    run = lab.run(lab.team(ONE), "files/scan.pdf").run_id
    assert "which may have read it in an image" in lab.cli("why", run, "4711").stdout
    assert lab.do.explain(run).findings == []


@pytest.mark.parametrize(
    "protocol", [pytest.param(name, marks=[pytest.mark.slow] * (name != "chat")) for name in MODELS]
)
def test_a_screenshot_costs_a_budget_what_it_costs_the_provider_and_is_not_masked(lab, protocol):
    calls = [Call("read", path="files/shot.png"), Call("capture", form="list")]
    lab.model.script = lambda ask: calls if ask.turn == 1 else "seen"
    run = lab.run(lab.team(ONE), "files/shot.png", model=MODELS[protocol], budget=20_000)
    assert (run.output, lab.model.asks[1].images) == ("seen", [SHOT] * 3)
    assert "From [email]" in str(lab.model.asks[1].news)
    for event in lab.events(run.run_id, "model_call_finished"):
        assert event.payload["input_tokens"] > 1300
    assert "iVBOR" not in str(lab.events(run.run_id))


@pytest.mark.parametrize("team", [ONE, "steps: [{id: s, agent: viewer, prompt: Look.}]"], ids=["declared", "Agent"])
def test_an_image_that_a_tool_returns_in_any_form(lab, team):
    calls = [Call("capture", form=form) for form in ("bytes", "pillow", "binary", "nested")]
    lab.model.script = lambda ask: calls if ask.turn == 1 else "seen"
    assert lab.run(lab.team(team), "").output == "seen"
    assert sizes(lab.model.asks[1]) == [(1280, 800)] * 4
    assert len(str(lab.model.asks[1].news)) < 2000 and "ada@" not in str(lab.model.asks[1].body)


@pytest.mark.parametrize("form", ["bytes", "pillow", "list", "nested", "attach"])
def test_task_ask(lab, form):
    lab.model.script = lambda ask: "seen"
    assert lab.run("asking", {"form": form, "file": "a.png"}, files={"a.png": SHOT}).output == "seen"
    [ask] = lab.model.asks
    assert sizes(ask) == [(1280, 800)] and len(ask.prompt) < 200


def test_run_map_attaches_and_so_does_the_output_of_a_tool_step(lab):
    lab.model.script = lambda ask: str(len(ask.images))
    assert lab.json("run", "viewing", "-i", "files=@files")["output"] == ["2", "1"]
    team = """
        allow: {folders: [files]}
        steps:
          - {id: shot, tool: capture, input: {form: bytes}}
          - {id: pages, tool: read, input: {path: files/scan.pdf}}
          - {id: s, agent: viewer, prompt: "${{ 'Look.' }}", attach: ["${{ steps.shot }}", null]}
          - {id: t, agent: viewer, input: "${{ steps.pages }}"}
        output: ["${{ steps.s }}", "${{ steps.t }}"]
    """
    assert lab.run(lab.team(team)).output == ["1", "2"]


@pytest.mark.parametrize(
    ("attach", "message"),
    [
        ("retinue.yaml", "outside the allowed folders"),
        ("files/none.png", "there is no files/none.png"),
        ({"total": 5}, "is not a file"),
        (["files/shot.png"] * 101, "takes 100"),
        ("torn.png", "torn.png cannot be read as an image"),
    ],
    ids=range(5),
)
def test_what_cannot_be_attached_fails_at_once_and_asks_no_model(lab, attach, message):
    [task] = lab.run(lab.team(ONE), attach, files={"torn.png": SHOT[:999]}).tasks
    assert message in task.error and (len(task.attempts), lab.model.asks) == (1, [])


def test_an_input_cannot_pass_for_attachments(lab):
    lab.model.script = lambda ask: ask.prompt
    given = {"input": "x", "$attach": ["files/shot.png"]}
    run = lab.run(lab.team("allow: {folders: [files]}\nagents: [{name: a}]"), given)
    assert (run.output, lab.model.asks[0].images) == ('{"input": "x", "$attach": ["files/shot.png"]}', [])


def test_a_command_takes_no_attachments(lab):
    team = lab.team("agents: [{name: c, command: [cat]}]\nsteps: [{id: s, agent: c, attach: a.png}]", "catting")
    with pytest.raises(RetinueError, match=r"catting\.yaml:2: a command takes no `attach`"):
        lab.start(team)


@pytest.mark.slow
def test_a_model_that_cannot_see_is_not_sent_an_image(new_lab):
    lab = new_lab()
    code = f"""
            from pydantic_ai import Agent
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider
            from retinue import subagent

            provider = OpenAIProvider(base_url="{lab.model.url}/v1", api_key="scripted")
            model = OpenAIChatModel("blind", provider=provider, profile=dict(supports_image_input=False))
            blind = subagent(Agent(model), name="blind")
        """
    (lab.project / "activities/blind.py").write_text(textwrap.dedent(code))
    lab.start_ready_worker()
    team = lab.team("steps: [{id: s, agent: blind, attach: a.png}]")
    assert "cannot see images" in lab.run(team, model=None, files={"a.png": SHOT}).error
    assert lab.model.asks == []


def test_the_gateway_counts_an_image_by_its_pixels():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64encode(SHOT).decode()}}
    body = json.dumps({"messages": [{"role": "user", "content": [image]}]}).encode()
    assert 0 < most_input_tokens("anthropic:claude-sonnet-5-5", body) - 46 * 29 < 800


@pytest.mark.slow
def test_after_a_kill_the_model_gets_the_same_images_though_the_files_are_gone(new_lab):
    lab, hold = new_lab(files=FILES, env={"RETINUE_KEY": "k" * 32}), Hold()
    write(lab, "files", {"shot.png": SHOT, "scan.pdf": scan(2)})

    def script(ask):
        if len(lab.model.asks) == 2:
            hold()
        return Call("read", path="files/scan.pdf") if ask.turn == 1 else "seen"

    lab.model.script = script
    worker = lab.start_ready_worker()
    run = lab.start(lab.team(ONE), ["files/shot.png", "a.png"], files={"a.png": picture()})
    hold.wait()
    worker.kill()
    for file in (lab.project / "files").iterdir():
        file.unlink()
    lab.start_worker()
    until(lambda: len(lab.model.asks) == 3)
    hold.release()
    assert lab.wait(run).output == "seen"
    _, lost, again = lab.model.asks
    assert again.body == lost.body and len(again.images) == 4

    lab.cli("export", run, "run.jsonl")
    other = new_lab(files=FILES, env={"RETINUE_KEY": "k" * 32})
    other.cli("import", lab.project / "run.jsonl")
    assert other.do.task(run, "s").calls == lab.do.task(run, "s").calls
    images = "SELECT 1 FROM retinue.snapshots WHERE size > 100000"
    assert lab.sql(images) and not lab.sql(f"{images} AND position('iVBOR' IN body) > 0")
    lab.cli("forget", run, "--yes")
    assert not lab.sql(images)


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("openai:gpt-4o", (1024, 1024), 765),
        ("openai:gpt-4o", (2048, 4096), 1105),
        ("openai:gpt-4.1-mini", (1024, 1024), 1659),
        ("anthropic:claude-sonnet-5-5", (2356, 1530), 4675),
        ("google:gemini-2.5-pro", (1600, 900), 1548),
    ],
)
def test_published_counts(model, size, tokens):
    assert image_tokens(model, *size) == tokens


def test_a_pdf_that_is_sent_as_it_is_counts_by_its_pages():
    assert file_tokens("claude", scan(3)) == 3 * file_tokens("claude", scan(1)) > 9000
