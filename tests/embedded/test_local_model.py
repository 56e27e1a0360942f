"""The `local` model: real weights, served by a real Ollama."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelHTTPError

from retinue.agents.pydantic_ai.local_model import local_chat_model
from retinue.embedded import LocalModel
from retinue.types.errors import RetinueError


class Answer(BaseModel):
    answer: str
    confidence: float = Field(ge=0, le=1)


@pytest.fixture
def refusing():
    """A server that answers GET with 404 and POST with 500, and lists the paths it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(500 if self.command == "POST" else 404)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.mark.slow
async def test_default_model_answers_to_a_schema_and_calls_a_tool(stack_at, tmp_path):
    model = local_chat_model(stack_at(tmp_path).local_model())
    passage = "The ferry company employs 412 people. Its chief executive is Maren Olsen."
    result = await Agent(model, output_type=Answer).run(f"{passage}\nWho is the chief executive?")
    assert "Olsen" in result.output.answer

    cities = []

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "17 degrees and foggy"

    result = await Agent(model, tools=[get_weather], output_type=Answer).run("What is the weather in Paris?")
    assert cities == ["Paris"]
    assert "17" in result.output.answer


async def test_client_does_not_retry(refusing):
    url, paths = refusing
    with pytest.raises(ModelHTTPError):
        await Agent(local_chat_model(LocalModel(f"{url}/v1", "any"))).run("Hello")
    assert paths == ["/v1/chat/completions"]


@pytest.mark.slow
def test_size_and_purpose_are_said_before_the_download(stack_at, tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))
    said = []

    class Enough(BaseException):
        pass

    def say(line):
        said.append(line)
        if len(said) == 2:
            raise Enough

    with pytest.raises(Enough):
        stack_at(tmp_path / "home", say).local_model()
    assert "727 MB" in said[0]
    assert "for trying Retinue out" in said[1]
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 1_000_000


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("./missing", "names neither a folder nor a repository. Use `local`"),
        ("llama3", "names neither a folder nor a repository. Use `local`"),
        (".", "is not a model: it needs config.json and model"),
    ],
)
def test_bad_source_is_refused_before_anything_starts(stack_at, tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    said = []
    with pytest.raises(RetinueError, match=message):
        stack_at(tmp_path / "home", said.append).local_model(source)
    assert said == []


@pytest.mark.slow  # it installs Ollama
def test_damaged_weights(stack_at, tmp_path):
    (tmp_path / "config.json").write_text('{"architectures": ["LlamaForCausalLM"]}')
    (tmp_path / "model.safetensors").write_bytes(b"")
    with pytest.raises(RetinueError, match=r"(?s)Ollama could not import local:.*It needs whole files"):
        stack_at(tmp_path / "home").local_model(str(tmp_path))


def test_unknown_repository(tmp_path, refusing):
    # In a process of its own, because the hub's client reads its address when it is imported.
    code = "import pathlib, retinue.embedded; retinue.embedded.Stack(pathlib.Path('home')).local_model('owner/model')"
    env = os.environ | {"HF_ENDPOINT": refusing[0], "RETINUE_CACHE": str(tmp_path)}
    said = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True).stderr
    assert "RetinueError: Could not download owner/model from Hugging Face" in said
    assert "(local:FOLDER)" in said
