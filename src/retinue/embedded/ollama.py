"""The embedded Ollama, which serves the `local` model."""

import hashlib
import json
import os
import shutil
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from filelock import FileLock

from retinue.embedded import programs
from retinue.embedded.daemon import Daemon
from retinue.embedded.ports import LOOPBACK
from retinue.embedded.weights import DEFAULT_MODEL, ModelSource
from retinue.types.errors import RetinueError

# A small model can ramble until its context is full, which takes minutes on a CPU.
_PARAMETERS = {"num_predict": 1024}


@dataclass(frozen=True)
class LocalModel:
    """A model that the embedded Ollama serves."""

    base_url: str
    """The address of an OpenAI-compatible API. It ends in /v1."""
    name: str
    is_text_only: bool = False
    """Whether it is known to take no images."""
    context_tokens: ClassVar[int] = 8192


class Ollama(Daemon):
    """The Ollama server of one project. The models are in the cache that all projects share."""

    name = "ollama"
    default_ports = (11434,)

    def model(self, text: str | None) -> LocalModel:
        """Serves the model in a folder or a Hugging Face repository, after importing it if this is the first time."""
        source = ModelSource.parse(text)
        name = source.name(recipe=f"{_template()}{_PARAMETERS}")
        if not _is_imported(name):
            _models().mkdir(parents=True, exist_ok=True)
            with FileLock(_models() / "lock"):
                if not _is_imported(name):
                    # Kept if the import fails, so that the next try does not download again.
                    downloads = _models() / "downloads" / name.replace(":", "-")
                    self._import(source, name, source.files(downloads, self.say))
                    if not source.folder:
                        shutil.rmtree(downloads)
        (port,) = self.ensure()
        return LocalModel(f"http://{LOOPBACK}:{port}/v1", name, is_text_only=source.reference == DEFAULT_MODEL)

    def launch(self, program: Path, port_numbers: list[int]) -> subprocess.Popen[bytes]:
        """Starts the server, with its cloud features off."""
        settings = {
            "OLLAMA_HOST": f"{LOOPBACK}:{port_numbers[0]}",
            "OLLAMA_MODELS": str(_models()),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",  # or it would delete what another project is importing
            "OLLAMA_CONTEXT_LENGTH": str(LocalModel.context_tokens),
            "OLLAMA_KEEP_ALIVE": "30m",
        }
        return self.spawn([str(program), "serve"], env=self.environment() | settings)

    def _import(self, source: ModelSource, name: str, files: list[Path]) -> None:
        """Converts the files to an Ollama model.

        It uses the API, because `ollama create` refuses the symbolic links that Hugging Face's cache is made of.
        """
        (port,) = self.ensure()
        self.say(f"Converting {source.reference} for Ollama, once")
        digests: dict[str, str] = {}
        parameters: dict[str, Any] = _PARAMETERS | {"num_thread": _threads()}
        request: dict[str, Any] = {"model": name, "files": digests, "parameters": parameters, "stream": False}
        if _uses_chatml(files):
            # The template that Ollama would choose drops tools. Other formats keep Ollama's choice.
            request["template"] = _template()
            parameters["stop"] = ["<|im_start|>", "<|im_end|>"]
        try:
            for path in files:
                with path.open("rb") as file:
                    digests[path.name] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
                    file.seek(0)
                    _post(port, f"/api/blobs/{digests[path.name]}", file)
            _post(port, "/api/create", json.dumps(request).encode())
        except ConnectionError as error:
            raise RetinueError(
                f"Ollama could not import local:{source.reference}: {error}\n"
                f"It needs whole files, of an architecture that it knows, such as Llama. Its log is {self.log}."
            ) from error
        finally:
            for digest in digests.values():  # the uploads, which are as large as the converted model
                (_models() / "blobs" / digest.replace(":", "-")).unlink(missing_ok=True)


def _models() -> Path:
    return programs.cache() / "models"


def _is_imported(name: str) -> bool:
    # Asking the server would mean fetching Ollama first, before a wrong model name could be refused.
    return any(_models().glob(f"manifests/*/*/{name.replace(':', '/')}"))


def _threads() -> int:
    """Returns half the usable cores. The threads spin-wait for each other, so one that loses its core stalls all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota, unless it is "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, quota // period)
    return max(1, cores // 2)


def _template() -> str:
    return Path(__file__).with_name("chatml.gotmpl").read_text()


def _uses_chatml(files: list[Path]) -> bool:
    templates = ("tokenizer_config.json", "chat_template.jinja")
    return any(b"<|im_start|>" in path.read_bytes() for path in files if path.name in templates)


def _post(port: int, path: str, body: bytes | BinaryIO) -> None:
    # http.client, because it never sends a loopback request through the user's proxy.
    with closing(HTTPConnection(LOOPBACK, port, blocksize=1 << 20)) as connection:
        connection.request("POST", path, body)
        reply = connection.getresponse()
        text = reply.read().decode(errors="replace")
    if reply.status >= 300:
        raise ConnectionError(text)
