"""Where a local model's files come from: a folder, or a repository on Hugging Face."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinue.embedded.programs import Say
from retinue.embedded.progress import ProgressPrinter
from retinue.types.errors import RetinueError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_USAGE = f"Use `local`, `local:OWNER/NAME` for a model on Hugging Face, such as {DEFAULT_MODEL}, or `local:FOLDER`."


@dataclass(frozen=True)
class ModelSource:
    """The folder or the repository that a `local:...` model names."""

    reference: str
    """What the user wrote after `local:`."""
    folder: Path | None
    """None for a repository."""

    @classmethod
    def parse(cls, reference: str | None) -> "ModelSource":
        """Reads what follows `local:`, which is a folder if there is one of that name. Nothing means the default."""
        if not reference:
            return cls(DEFAULT_MODEL, None)
        folder = Path(reference).expanduser()
        if folder.is_dir():
            _check_is_model(reference, [path.name for path in _files(folder)])
            return cls(reference, folder.resolve())
        if folder.exists() or not _REPOSITORY.fullmatch(reference):
            raise RetinueError(f"The model local:{reference} names neither a folder nor a repository. {_USAGE}")
        return cls(reference, None)

    def name(self, recipe: str) -> str:
        """Returns the model's name in Ollama. It changes with a folder's files, and with the import's `recipe`."""
        identity: object = self.reference
        if self.folder:
            identity = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in _files(self.folder)]
        label = "-".join(re.findall(r"[a-z0-9]+", (self.folder or Path(self.reference)).name.lower()))[:60] or "model"
        return f"{label}:{hashlib.sha256(repr((identity, recipe)).encode()).hexdigest()[:12]}"

    def files(self, downloads: Path, say: Say) -> list[Path]:
        """Returns the model's files, after fetching a repository's into `downloads`."""
        if self.folder:
            return _files(self.folder)
        try:
            return _download(self.reference, downloads, say)
        except RetinueError:
            raise
        except Exception as error:  # the hub's errors, its HTTP client's and the disk's share no base class
            raise RetinueError(
                f"Could not download {self.reference} from Hugging Face, and no folder has that name: "
                f"{' '.join(str(error).split())[:300]}\n"
                "Check the name and the network; a gated model needs HF_TOKEN. Or use a model on disk "
                "(local:FOLDER), or a provider's, with --model or RETINUE_MODEL."
            ) from error


def _is_needed(name: str) -> bool:
    # Repositories often hold the same weights again, in other formats and in subfolders.
    weights = name.startswith("model") and name.endswith(".safetensors")
    return "/" not in name and (weights or name.endswith((".json", ".jinja")) or name == "tokenizer.model")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and _is_needed(path.name))


def _check_is_model(reference: str, names: list[str]) -> None:
    if "config.json" not in names or not any(name.endswith(".safetensors") for name in names):
        raise RetinueError(f"local:{reference} is not a model: it needs config.json and model*.safetensors. {_USAGE}")


def _download(repository: str, folder: Path, say: Say) -> list[Path]:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})  # type: ignore[no-untyped-call]

    listing = snapshot_download(repository, local_dir=folder, dry_run=True, tqdm_class=Silent)
    needed = [file for file in listing if _is_needed(file.filename)]
    _check_is_model(repository, [file.filename for file in needed])
    size = sum(file.file_size or 0 for file in needed if file.will_download)
    say(f"Downloading {repository} from Hugging Face, once: {size / 1e6:.0f} MB.")
    say("The local model is for trying Retinue out. For real work, choose one with --model or RETINUE_MODEL.")
    progress = ProgressPrinter(size, lambda share: say(f"  {repository}: {share}"))

    class Counting(Silent):
        def update(self, n: float | None = 1) -> None:
            progress.add(int(n or 0))

        # Without these two, the hub opens a second bar for Xet downloads, and each byte counts twice.
        def update_transfer(self, n: float) -> None: ...
        def set_transfer_postfix_str(self, text: str, refresh: bool) -> None: ...

    for file in needed:
        hf_hub_download(repository, file.filename, revision=file.commit_hash, local_dir=folder, tqdm_class=Counting)
    return _files(folder)
