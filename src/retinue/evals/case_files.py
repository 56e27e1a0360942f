"""Files of cases: YAML or JSON as `--save` writes it, or a table with a row for each case."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Base64Bytes, ValidationError
from ruamel.yaml import YAML

from retinue.definitions.documents import Document
from retinue.definitions.input_files import DATA_SUFFIXES, read_data, split_sheet
from retinue.definitions.shapes import Shape
from retinue.definitions.text_files import read_bytes, read_text
from retinue.evals.batches import CaseBatch
from retinue.evals.case_tables import read_case_table
from retinue.storage.digests import Digester
from retinue.storage.masking import Masker
from retinue.storage.store import Reader
from retinue.types.content import strict_text
from retinue.types.errors import RetinueError, field_errors
from retinue.types.evals import Baseline, Case, RecordedArtifact, RecordedCall, Recording
from retinue.types.options import Strict
from retinue.types.values import MAX_VALUE_BYTES, Json, decode, fingerprint

MAX_YAML_BYTES = 4 * 2**20
"""YAML is slow to read. JSON may have `MAX_VALUE_BYTES`."""
_YAML_SUFFIXES, _JSON_SUFFIXES = (".yaml", ".yml"), (".json", ".jsonl", ".ndjson")


class CallEntry(Strict):
    """A tool call of a case, with its result."""

    tool: str
    arguments: dict[str, Json] = {}
    result: Json = None
    error: str | None = None
    """The message of a call that failed."""
    task: str = ""
    format: str = "json"
    request: str | None = None
    """The digest of what was asked, where `arguments` do not say all of that."""


class BinaryEntry(Strict):
    """An artifact that is not text."""

    base64: Base64Bytes


class CaseEntry(Strict):
    """A case as it is written."""

    name: str = ""
    input: Json
    expected: Json = None
    avoid: list[Json] = []
    baseline: Json = None
    calls: list[CallEntry] = []
    artifacts: dict[str, str | BinaryEntry] = {}
    previous: Json = None


class CasesDocument(Strict):
    """The whole file."""

    agent: str | None = None
    cases: list[CaseEntry]


@dataclass
class CaseFile:
    """The cases that a file holds."""

    name: str
    entries: list[CaseEntry]
    agent: str | None = None
    fields: list[str] = field(default_factory=list)
    """The output's fields that a table has columns for."""


def is_table(path: Path) -> bool:
    """Whether it is a CSV file or a workbook, which names no agent."""
    return split_sheet(path)[0].suffix.lower() in set(DATA_SUFFIXES) - set(_JSON_SUFFIXES)


def read_case_file(path: Path, input_schema: Json = None, output_schema: Json = None) -> CaseFile:
    """Reads the cases. The schemas say what a table's cells mean."""
    name, suffix = str(path), path.suffix.lower()
    if is_table(path):
        rows, fields = read_case_table(path, input_schema, output_schema)
        found = CaseFile(name, [CaseEntry(**row) for row in rows], fields=fields)
    elif suffix in _YAML_SUFFIXES:
        document = Document(read_text(path, name, MAX_YAML_BYTES), name)
        if isinstance(data := document.data(), list):
            found = CaseFile(name, [document.validate(CaseEntry, (index,)) for index in range(len(data))])
        else:
            whole = document.validate(CasesDocument)
            found = CaseFile(name, whole.cases, whole.agent)
    elif suffix in _JSON_SUFFIXES:
        data = read_data(read_bytes(path, name, MAX_VALUE_BYTES), name, suffix, Shape.of(None))
        try:
            whole = CasesDocument.model_validate({"cases": data} if isinstance(data, list) else data)
        except ValidationError as error:
            raise RetinueError(f"{name}: {field_errors(error)}") from None
        found = CaseFile(name, whole.cases, whole.agent)
    else:
        raise RetinueError(f"{name}: cases come as .yaml, .json, .jsonl, .csv, .tsv or .xlsx")
    if not found.entries:
        raise RetinueError(f"{name}: it has no cases")
    return found


def batch_of(entries: Sequence[tuple[int, CaseEntry]], digester: Digester) -> CaseBatch:
    """The cases of those entries, each with its number in the file. A null counts as absent."""
    batch = CaseBatch(digester)
    for number, entry in entries:
        artifacts = {
            name: RecordedArtifact(content=batch.add_bytes(given.encode(errors="surrogatepass")), format="text")
            if isinstance(given, str)
            else RecordedArtifact(content=batch.add_bytes(given.base64))
            for name, given in entry.artifacts.items()
        }
        recording = Recording(calls=[_call(batch, call) for call in entry.calls], artifacts=artifacts)
        case = Case(
            name=entry.name or f"case {number}",
            input=batch.add(entry.input),
            expected=None if entry.expected is None else batch.add(entry.expected),
            avoid=[batch.add(value) for value in entry.avoid],
            baseline=None if entry.baseline is None else Baseline(output=batch.add(entry.baseline)),
            recording=batch.add_recording(recording),
            previous=None if entry.previous is None else batch.add(entry.previous),
        )
        batch.cases.append(case)
    return batch


def _call(batch: CaseBatch, call: CallEntry) -> RecordedCall:
    has_failed = call.error is not None
    return RecordedCall(
        task=call.task,
        name=call.tool,
        request_hash=call.request or fingerprint(call.tool, call.arguments),
        arguments=batch.add(call.arguments),
        result=batch.add({"type": "ToolError", "message": call.error} if has_failed else call.result),
        format="error" if has_failed else call.format,
    )


async def entries_of(reader: Reader, batch: CaseBatch, masker: Masker | None) -> list[dict[str, Json]]:
    """The cases as a file has them. Under a `masker`, artifacts that are not text are left out."""
    bodies = await reader.snapshot_bytes(batch.named() - batch.bodies.keys()) | batch.bodies

    def shown(value: Json) -> Json:
        return masker.value(value) if masker else value

    def value(name: str | None) -> Json:
        return shown(decode(bodies[name])) if name else None

    def call_entry(call: RecordedCall) -> dict[str, Json]:
        entry, result = {"tool": call.name, "arguments": value(call.arguments)}, value(call.result)
        entry |= {"error": result["message"]} if call.format == "error" else {"result": result}
        entry |= {"task": call.task} if call.task else {}
        entry |= {} if call.format in ("json", "error") else {"format": call.format}
        digester = reader.keyring.digester_of(call.request_hash)
        is_plain = call.request_hash == digester.fingerprint(call.name, decode(bodies[call.arguments or ""]))
        return entry if is_plain else entry | {"request": call.request_hash}

    entries = []
    for case in batch.cases:
        recording, artifacts = batch.recordings.get(case.recording, Recording()), {}
        for name, artifact in recording.artifacts.items():
            body = bodies[artifact.content]
            if artifact.was_read and (text := strict_text(body)) is not None:
                artifacts[shown(name)] = shown(text)
            elif artifact.was_read and not masker:
                artifacts[name] = {"base64": base64.b64encode(body).decode()}
        optional = {
            "expected": value(case.expected),
            "avoid": list(map(value, case.avoid)) or None,
            "baseline": value(case.recorded_output),
            "calls": [call_entry(call) for call in recording.calls if call.kind == "tool"] or None,
            "artifacts": artifacts or None,
            "previous": value(case.previous),
        }
        given = {name: one for name, one in optional.items() if one is not None}
        entries.append({"name": case.name, "input": value(case.input), **given})
    return entries


def check_saved_name(path: Path) -> None:
    """Refuses a name that cases cannot be saved under, and a file that is there: it may hold someone's edits."""
    if path.suffix.lower() not in (*_YAML_SUFFIXES, ".json"):
        raise RetinueError(f"{path}: cases are saved as .yaml or .json")
    if path.exists():
        raise RetinueError(f"{path} exists, and may have been edited. Remove it, or choose another name.")


def write_case_file(path: Path, agent: str | None, entries: list[dict[str, Json]]) -> None:
    """Writes a file that `read_case_file` reads."""
    data, limit = ({"agent": agent} if agent else {}) | {"cases": entries}, MAX_VALUE_BYTES
    text = json.dumps(data, indent=1, ensure_ascii=False) + "\n"
    if path.suffix.lower() in _YAML_SUFFIXES and len(text) <= 2 * (limit := MAX_YAML_BYTES):
        yaml, written = YAML(typ="safe", pure=True), io.StringIO()
        yaml.default_flow_style, yaml.width = False, 2**20
        yaml.representer.sort_base_mapping_type_on_output = False
        yaml.dump(data, written)
        text = written.getvalue()
    if len(content := text.encode(errors="backslashreplace")) > limit:
        advice = "Take fewer with --sample" + ", or name the file .json" * (limit == MAX_YAML_BYTES)
        raise RetinueError(f"{path}: the cases are over the limit of {limit // 2**20} MiB. {advice}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise RetinueError(f"Cannot write {path}: {error.strerror}.") from None
