"""Lists all that users can rely on, as lines of the form `SUBJECT: FACT`. Nothing here names a private module."""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import httpx2
from lab import ROOT, until
from pydantic import BaseModel
from releases.python_surface import python_surface

import retinue
from retinue.cli import build


def list_surface(lab):
    """Needs a lab whose runs `scenario.carry_on` has finished."""
    team_schema = json.loads((ROOT / "docs/team.schema.json").read_text())
    return {
        *python_surface(),
        *_commands("command retinue", build()),
        *_schema("team file", team_schema, team_schema),
        *_model_keys("retinue.yaml", having="max_open_runs"),
        *_model_keys("agent file", having="disallowedTools"),
        *_variables(),
        *_event_payloads(lab),
        *_routes(lab),
        *_messages_and_json(lab),
    }


def list_surface_since_0_2(lab):
    """The events, signals and JSON that only the teams of `scenario_0_2` bring out. Needs a lab of those."""
    lines = set()
    for team, run in (("wrapped", "new-program"), ("books", "new-files"), ("pipeline", "new-pipeline")):
        lines.update(_events(lab, lab.run(team, run, id=run).run_id))
    [review] = lab.reviews(run := lab.start("asking", "text", id="new-question"))
    lines.update(_printed(lab, ["reviews"]))
    signals = {
        "hint": {"key": "ask", "text": "by a hint", "by": "ops"},
        "message": {"name": "go", "value": "by a message", "id": "one", "by": "ops"},
    }
    for name, payload in signals.items():
        lab.call(lab.handle(run).signal(name, payload))
    until(lambda: lab.events(run, "hint_given"))
    lab.do.decide(review.review_id, "answer", output="that one")
    for name, payload in signals.items():
        if f"by a {name}" in lab.wait(run).output:
            lines.update(f"signal {name}: takes .{key}" for key in payload)
    shown = (["show", "new-program", "program"], ["show", "new-files", "main"], ["show", run, "ask"])
    evaluate = ["eval", "mailing", "--run", "mailed", "--agent", "mailer"]
    return {*lines, *_events(lab, run), *_printed(lab, *shown, ["show", "new-pipeline"], evaluate)}


def broken_promises(released, current):
    """What has gone, and what has become required of something that was there before. Other additions are free."""
    subjects = {line.partition(": ")[0] for line in released}
    gone = {f"gone: {line}" for line in released - current if ": requires " not in line}
    demands = {line for line in current - released if ": requires " in line and line.partition(": ")[0] in subjects}
    return sorted(gone | {f"new: {line}" for line in demands})


def _commands(subject, app):
    yield f"{subject}: exists"
    for name in app:
        if not name.startswith("-"):
            yield from _commands(f"{subject} {name}", app[name])
    for argument in app.assemble_argument_collection() if app.default_command else ():
        flags = [name for name in argument.names if name.startswith("-")]
        names = flags if argument.index is None else [f"argument {argument.index}", *flags]
        for name in names or ["further arguments"]:
            yield f"{subject}: takes {name}"
            yield from (f"{subject}: takes {name} {choice}" for choice in argument.get_choices() or ())
            if argument.required:
                yield f"{subject}: requires {name}"
            elif isinstance(argument.field_info.default, str | int | float):
                yield f"{subject}: defaults {name} to {argument.field_info.default!r}"


def _schema(subject, schema, document, path="", enclosing=(), verb="takes"):
    """The keys and choices of a JSON Schema, by path, since the names of its definitions may change."""
    if not isinstance(schema, dict) or schema.get("$ref") in enclosing:
        return
    if reference := schema.get("$ref"):
        target = document
        for part in reference.split("/")[1:]:
            target = target[part]
        yield from _schema(subject, target, document, path, (*enclosing, reference), verb)
    yield from (f"{subject}: {verb} {path} {choice}" for choice in schema.get("enum", ()))
    inner = [(path, option) for option in schema.get("anyOf", ())]
    inner += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    for key, value in schema.get("properties", {}).items():
        yield f"{subject}: {verb} {path}.{key}"
        inner.append((f"{path}.{key}", value))
    for key in schema.get("required", ()) if verb == "takes" else ():
        yield f"{subject} {path or '.'}: requires {key}"
    if "properties" in schema and verb == "takes":
        yield f"{subject} {path or '.'}: exists"
    for inner_path, value in inner:
        yield from _schema(subject, value, document, inner_path, enclosing, verb)


def _model_keys(subject, having):
    """The keys of the pydantic model that has this key, wherever it is defined."""
    for module in pkgutil.walk_packages(retinue.__path__, "retinue."):
        if having in Path(module.module_finder.find_spec(module.name).origin).read_text():
            importlib.import_module(module.name)
    models = [BaseModel]
    for model in models:
        models += model.__subclasses__()
        if any(having == (field.alias or name) for name, field in model.model_fields.items()):
            schema = model.model_json_schema()
            yield from _schema(subject, schema, schema)


def _variables():
    for path in Path(retinue.__file__).parent.rglob("*.py"):
        for name in re.findall(r'"((?:RETINUE|TEMPORAL|OTEL)_[A-Z_]+)"', path.read_text()):
            yield f"environment: has {name}"


def _event_payloads(lab):
    """Of new runs, so that all of them were written by the code under test."""
    run = lab.run("office", "fresh", id="fresh").run_id
    lab.wait(lab.do.fork(run, id="fresh-fork"))
    yield from _events(lab, run)
    yield from _events(lab, "fresh-fork")


def _events(lab, run):
    for event in lab.events(run):
        yield f"event {event.event_type}: exists"
        yield from (f"event {event.event_type}: gives {path}" for path in _paths(event.payload))


def _routes(lab):
    command = [sys.executable, "-m", "retinue", "console", "--port", "0"]
    with subprocess.Popen(command, cwd=lab.project, env=lab.env, stdout=subprocess.PIPE, text=True) as console:
        try:
            address, token = (console.stdout.readline().split()[-1].split("#")[-1] for _ in range(2))
            headers = {"Authorization": f"Bearer {token}"}
            api = httpx2.get(f"{address}/api/openapi.json", headers=headers, timeout=90, trust_env=False).json()
        finally:
            console.terminate()
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            subject = f"route {method.upper()} {re.sub(r'{.*?}', '*', path)}"
            yield f"{subject}: exists"
            for parameter in route.get("parameters", ()):
                if parameter["in"] != "path":
                    yield f"{subject}: takes ?{parameter['name']}"
                    yield from _schema(subject, parameter["schema"], api, f"?{parameter['name']}")
                    if parameter["required"]:
                        yield f"{subject}: requires ?{parameter['name']}"
            for verb, message in (("takes", route.get("requestBody")), ("gives", route["responses"].get("200"))):
                for content in (message or {}).get("content", {}).values():
                    yield from _schema(subject, content.get("schema") or content["itemSchema"], api, verb=verb)


def _messages_and_json(lab):
    """What a real run answers to, and what the commands really print."""
    run = lab.start("signed", "text", id="waiting")
    [review] = lab.reviews(run)
    yield from _printed(lab, ["reviews"], ["runs"])
    handle, control = lab.handle(run), {"by": "ops", "reason": "why not"}
    status = lab.call(handle.query("status"))
    yield from (f"query status: gives .{key}" for key in status)
    for name, payload, status in (("pause", control, "paused"), ("resume", control | {"budget": 9}, "needs_review")):
        lab.call(handle.signal(name, payload))
        lab.until_status(run, status)
        yield from (f"signal {name}: takes .{key}" for key in payload)
    answer = {"review_id": review.review_id, "decision": "approve", "output": "edited"} | control
    yield from (f"update decide: gives .{key}" for key in lab.call(handle.execute_update("decide", answer)))
    if lab.wait(run).output == ["edited", "signed"]:
        yield from (f"update decide: takes .{key}" for key in answer)
    for name, status in (("review", "succeeded"), ("cancel", "cancelled")):
        [review] = lab.reviews(run := lab.start("signed", "text", id=f"by-{name}"))
        payload = answer | {"review_id": review.review_id} if name == "review" else control
        lab.call(lab.handle(run).signal(name, payload))
        if lab.wait(run).status == status:
            yield from (f"signal {name}: takes .{key}" for key in payload)

    lab.cli("token", "create", "someone")
    lab.do.create_schedule("signed", "0 0 29 2 *", "text")
    until(lambda: lab.do.schedules())
    yield from _printed(
        lab,
        *(["check"], ["status"], ["stats"], ["tasks", "fresh"], ["artifacts", "fresh"], ["token", "list"]),
        *(["show", "fresh"], ["show", "fresh", "clerk"], ["why", "fresh"], ["explain", "cancelled"]),
        *(["diff", "finished", "fresh"], ["wait", "fresh"], ["fork", "fresh", "--dry-run"], ["schedule", "list"]),
        *(["verify", "fresh"], ["export", "fresh-fork", "fork.jsonl"], ["forget", "by-review", "--yes"]),
        *(["archive", "fresh-fork", "--to", "archive"], ["import", "fork.jsonl"]),
    )
    event = json.loads(lab.cli("events", "fresh", "--json").stdout.splitlines()[0])
    yield from (f"json events: gives .{key}" for key in event)


def _printed(lab, *commands):
    for command in commands:
        printed = json.loads(lab.cli(*command, "--json", status=None).stdout)
        yield from (f"json {' '.join(command)}: gives {path}" for path in _paths(printed))


def _paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
