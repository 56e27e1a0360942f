"""Personal data and secrets, planted wherever a run can pick them up, and looked for wherever it writes."""

import json
from pathlib import Path

import pytest
from lab import by_key, open_lab, until

from retinue import Client, RetinueError
from retinue.testing import Answer, Call

OLD, NEW = "an old key of some length", "a new key of some length"
PLANTED = {
    "email": "li.wei@example.org",
    "mobile": "13812345678",
    "card": "4111 1111 1111 1111",
    "national_id": "11010519491231002X",
    "key": "sk-proj-A1b2C3d4E5f6G7h8I9j0",
    "badge": "EMP-204817",
    "salary": "91234.56",
}
PROSE = "Quentin Zabriskie"
"""No pattern finds a name. Only encryption hides it."""

FILES = {
    "retinue.yaml": r"mask: {patterns: ['EMP-\d{6}'], fields: [salary]}",
    "customer.json": json.dumps({**PLANTED, "name": PROSE, "orders": 1234.5}),
    "activities/crm.py": """
        import json
        from pathlib import Path

        from retinue import Task, ToolError, subagent, tool

        @tool(effect="read")
        def customer(padding: int = 0) -> dict:
            return json.loads(Path("customer.json").read_text()) | {"notes": "x" * padding}

        @tool(approval=True)
        def notify(about: dict) -> str:
            raise ToolError(f"Cannot reach {json.dumps(about)}")

        @subagent(max_retries=1, backoff={"initial": "10ms"})
        async def clerk(task: Task, found: dict):
            text = json.dumps(found)
            await task.decide(text, reasoning=text)
            await task.write("customer.txt", text)
            await task.delegate("same", found | {"notes": "y" * 20_000}, reason=text)
            await task.call(notify, about=found)

        @subagent
        async def fetcher(task: Task):
            return await task.call(customer)
    """,
    "workflows/mistaken.yaml": """
        agents: [same]
        steps:
          - {id: found, tool: customer, input: {}}
          - {id: each, agent: same, for_each: "${{ steps.found.name }}"}
    """,
    "workflows/care.yaml": """
        agents:
          - {name: finder, tools: [customer], review: always, output: {type: object}}
          - clerk
        steps:
          - {id: find, agent: finder, prompt: Find the customer.}
          - id: file
            agent: clerk
            for_each: ${{ [steps.find] }}
            key: ${{ item.email }}
    """,
    "workflows/crashing.py": """
        import json

        from activities import crm
        from retinue import Run, team

        @team
        async def crashing(run: Run):
            raise ValueError(json.dumps(await run.call(crm.fetcher)))
    """,
}


def leaks(text, *more):
    text = text if isinstance(text, bytes) else text.encode()
    return [value for value in (*PLANTED.values(), *more) if value.encode() in text]


def script(ask):
    if ask.turn == 1:
        return Call("customer", call_reason="To know them.")
    return Answer(json.loads(ask.news[0]), f"The tool said {ask.news[0]}")


def plant(lab):
    """Failed runs, which take the data through outputs, reasoning, reviews, keys, artifacts and errors."""
    lab.model.script = script
    run, said = lab.start("care"), json.dumps({**PLANTED, "name": PROSE})
    for _ in ("the finder's output", "the clerk's call"):
        lab.do.decide(lab.reviews(run)[0].review_id, "approve", reason=said)
    runs = [lab.wait(run), lab.run("crashing"), lab.run("mistaken")]
    assert [view.error_type for view in runs] == ["task_failed", "ValueError", "invalid_team"]
    assert PROSE in runs[-1].error
    return [view.run_id for view in runs]


def histories(lab, runs):
    return b"".join(event.SerializeToString() for run in runs for event in lab.history(run).events)


@pytest.fixture(scope="module")
def planted(retinue_servers, tmp_path_factory):
    labs = {}

    def make(key):
        if key not in labs:
            lab = open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES, env={"RETINUE_KEY": key})
            labs[key] = lab
            lab.worker = lab.start_worker()
            lab.runs = plant(lab)
        return labs[key]

    yield make
    for lab in labs.values():
        lab.__exit__()


def with_key(lab, key, work):
    async def call():
        async with Client(lab.project, environ=lab.env | {"RETINUE_KEY": key}) as client:
            return await work(client)

    return lab.call(call())


def test_without_a_key_nothing_reaches_the_events_or_the_log(planted, dump):
    lab = planted("")
    events = "\n".join(row for (row,) in lab.sql("SELECT e::text FROM retinue.events e"))
    assert leaks(events) == leaks(lab.worker_log()) == []
    assert all(label in events for label in ("[email]", "[phone]", "[card]", "[national id]", "[secret]", "1234.5"))
    assert "Cannot reach" in lab.worker_log() and "file.[email]~" in events
    # The same search does find them where they are meant to be.
    assert leaks(dump(lab)) == leaks(histories(lab, lab.runs)) == list(PLANTED.values())
    assert leaks(json.dumps(lab.model.asks[-1].body)) == list(PLANTED.values())


def test_inspection_is_masked_and_a_reveal_is_recorded(planted):
    lab = planted("")
    run = lab.runs[0]
    for command in (["show", run], ["events", run], ["reviews", "--decided"], ["show", lab.runs[1]]):
        assert leaks(lab.cli(*command, "--json").stdout) == []
    assert lab.events(run, "content_revealed") == []
    assert leaks(lab.cli("show", run, "--reveal", "--json").stdout) == list(PLANTED.values())
    [event] = lab.events(run, "content_revealed")
    assert event.payload["channel"] == "cli" and event.payload["by"]
    assert lab.do.verify(run).ok


def test_with_a_key_nothing_reaches_postgres_temporal_the_log_or_an_export(planted, dump, tmp_path):
    lab = planted(OLD)
    assert leaks(dump(lab), PROSE) == []
    assert leaks(histories(lab, lab.runs), PROSE) == []
    assert leaks(lab.worker_log(), PROSE) == []
    for run in lab.runs:
        rows = [json.loads(line) for line in Path(lab.do.export(run, tmp_path).path).read_bytes().splitlines()]
        assert leaks(json.dumps(rows), PROSE) == []
        assert all(row["key_id"] for row in rows if row.get("type") == "snapshot")
        found = lab.do.verify(run)
        assert (found.problems, found.uncovered) == ([], [])
    assert by_key(lab.do.show(lab.runs[0], reveal=True))["find"].output["email"] == PLANTED["email"]


def test_with_a_key_nothing_that_a_model_asks_for_stands_in_the_clear(planted, dump, empty, tmp_path):
    lab, word = planted(OLD), "Zabriskie"
    (lab.project / "files").mkdir()
    (lab.project / f"files/{word}.txt").write_text("found")
    calls = [
        Call("read", path=f"files/{word}.txt"),
        Call("read", path=f"files/no {word}.txt"),
        Call("read", path=f"/{word}"),
        Call("glob", pattern=f"*{word}*"),
        Call("grep", pattern=word, path=word),
        Call("fetch", url=word),
        Call("write_artifact", name=f"../{word}", content=word),
        Call("write_artifact", name=f"{word}.md", content=word),
        Call("read", path=f"{word}.md"),
        Call("delegate", agent=word, input=word),
        Call("delegate", agent="caller", input=[{"read": word}]),
        Call("delegate", agent="graceful", input=word),
        Call("customer", **{word: word}),
        Call(word),
    ]
    lab.model.script = lambda ask: calls if ask.turn == 1 else "done"
    team = """
        allow: {folders: [files]}
        agents:
          - {name: a, tools: [read, glob, grep, fetch, write_artifact, customer], delegates: [caller, graceful]}
          - caller
          - graceful
          - work
        steps: [{id: a, agent: a}]
    """
    run = lab.run(lab.team(team))
    again = lab.wait(lab.do.fork(run.run_id))
    assert (run.output, again.output, lab.model.asks[-1].news[0]) == ("done", "done", "found")
    assert [line for line in dump(lab).splitlines() if word.encode() in line] == []
    assert leaks(histories(lab, [run.run_id, again.run_id]), word) == leaks(lab.worker_log(), word) == []
    assert f"files/no {word}.txt" in [call.name for call in lab.do.task(run.run_id, "a").calls]
    assert lab.do.verify(run.run_id).problems == lab.do.verify(again.run_id).problems == []
    file = lab.do.export(run.run_id, tmp_path).path
    assert leaks(Path(file).read_bytes(), word) == []
    with_key(empty, f"{NEW},{OLD}", lambda client: client.import_run(file))
    imported = with_key(empty, f"{NEW},{OLD}", lambda client: client.task(run.run_id, "a"))
    assert f"files/no {word}.txt" in [call.name for call in imported.calls]


def test_plain_clients_start_signal_and_query_with_a_key_set(planted):
    lab = planted(OLD)
    run = lab.start_plain("signed_off", {"text": "x"})
    [review] = lab.reviews(run)
    until(lambda: review.review_id in lab.temporal("workflow", "query", "-w", run, "--name", "status"))
    refused = {"review_id": review.review_id, "decision": "maybe"}
    update = ("workflow", "update", "execute", "-w", run, "--name", "decide", "--input", json.dumps(refused))
    assert "takes one of" in lab.temporal(*update, check=False)
    lab.signal(run, "review", {"review_id": review.review_id, "decision": "approve"})
    assert lab.wait(run).output == lab.call(lab.handle(run).result()) == "X"
    refusal = lab.history(lab.start_plain("signed_of", {})).events[-1].workflow_execution_failed_event_attributes
    assert "Did you mean 'signed_off'?" in refusal.failure.message


def test_an_encrypted_export_needs_its_key_to_be_checked_whole_or_imported(planted, empty, tmp_path):
    lab = planted(OLD)
    file = lab.do.export(lab.runs[0], tmp_path)
    found = empty.do.verify_file(file.path, file.seal)
    assert found.ok and "Set RETINUE_KEY" in found.uncovered[-1]
    with pytest.raises(RetinueError, match="RETINUE_KEY does not hold"):
        empty.do.import_run(file.path)
    with_key(empty, f"{NEW},{OLD}", lambda client: client.import_run(file.path))
    assert with_key(empty, NEW, lambda client: client.run_input(file.run_id)).value == {}
    assert with_key(empty, f"{NEW},{OLD}", lambda client: client.artifact(file.run_id, "customer.txt"))


@pytest.mark.slow
def test_old_keys_still_decrypt(planted):
    lab = planted(OLD)
    run = lab.start("signed_off", {"text": "rotated"})
    [review] = lab.reviews(run)
    lab.worker.kill()
    lab.env["RETINUE_KEY"] = both = f"{NEW}, {OLD}"
    lab.start_worker()
    lab.cli("approve", review.review_id)
    assert with_key(lab, both, lambda client: client.wait(run)).output == "ROTATED"
    assert len(lab.sql("SELECT DISTINCT key_id FROM retinue.snapshots")) == 2
    assert with_key(lab, both, lambda client: client.verify(run)).problems == []
    with pytest.raises(RetinueError, match="current key followed by the older ones"):
        with_key(lab, NEW, lambda client: client.show(run))


def test_before_model_keeps_them_from_the_provider_and_not_from_the_run(new_lab):
    lab = new_lab(files=FILES | {"retinue.yaml": FILES["retinue.yaml"].replace("]}", "], before_model: true}")})
    lab.start_worker()
    team = lab.team(f"""
        agents: [{{name: a, instructions: "Never write to {PLANTED["email"]}.", tools: [customer]}}]
        steps:
          - {{id: found, tool: customer, input: {{}}}}
          - {{id: asked, agent: a, input: "${{{{ steps.found }}}}"}}
        output: ${{{{ steps.found }}}}
    """)
    lab.model.script = lambda ask: (
        [Call("customer", call_reason="Short."), Call("customer", padding=50_000, call_reason="Long.")]
        if ask.turn == 1
        else "done"
    )
    run = lab.run(team)
    sent = json.dumps([ask.body for ask in lab.model.asks])
    assert leaks(sent) == [] and sent.count("[card]") == 4 and "1234.5" in sent
    assert run.output["email"] == PLANTED["email"]
