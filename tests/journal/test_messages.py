"""Messages to a run, and the steps, calls and tools that wait for one or for a time."""

import json

import pytest
from lab import attempts, by_key, statuses, until

from retinue import RetinueError
from retinue.testing import Call

TWO = """
concurrency: 1
steps:
  - {id: first, wait: reply}
  - {id: second, wait: reply, after: first}
output: ["${{ steps.first }}", "${{ steps.second }}"]
"""


def waiting(lab, run, key):
    """Returns what the task waits for, once its attempt has ended."""

    def waits():
        task = by_key(lab.do.show(run)).get(key)
        return task and attempts(task)[-1:] == ["suspended"] and task.waits

    return until(waits)


def test_a_signal_sent_with_no_worker_up_and_before_its_wait_arrives_once(new_lab):
    lab = new_lab()
    team = lab.team("""
        steps:
          - {id: work, agent: same}
          - {id: first, wait: reply, after: work}
          - {id: second, wait: reply, after: first}
          - {id: third, wait: reply, after: second, deadline: 10ms, otherwise: nothing}
        output: ["${{ steps.first }}", "${{ steps.second }}", "${{ steps.third }}"]
    """)
    run = lab.start(team)
    for _ in range(2):
        lab.signal(run, "message", {"name": "reply", "value": {"text": "yes"}, "id": 7, "by": "crm"})
    lab.signal(run, "message", "no name")
    lab.temporal("workflow", "signal", "-w", run, "--name", "message", "--input", '"reply"', "--input", "2")
    lab.start_worker()
    assert lab.wait(run).output == [{"text": "yes"}, 2, "nothing"]
    received = [event.payload for event in lab.events(run, "message_received")]
    assert [(one.get("by"), one["channel"]) for one in received] == [("crm", "signal"), (None, "signal")]
    [refused] = lab.events(run, "request_refused")
    assert '{"name": "reply"' in refused.payload["error"]["summary"]


def test_messages_are_taken_in_order_and_an_id_counts_once(lab):
    run = lab.start(lab.team(TWO))
    assert waiting(lab, run, "first")[0].message == "reply"
    progress = lab.call(lab.handle(run).query("status"))
    assert (progress["status"], progress["open_reviews"]) == ("running", [])
    assert "first waits for the message 'reply'" in lab.do.explain(run).summary
    assert "now waits for 'reply'" in lab.cli("send", run, "replay", "0").stderr
    assert lab.do.send(run, "reply", {"total": 4817.25}, id="a", by="ann").delivery == "delivered"
    assert lab.json("send", run, "reply", "other", "--id", "a") == {"id": "a", "delivery": "repeated"}
    lab.do.send(run, "reply")
    assert lab.wait(run).output == [{"total": 4817.25}, None]

    assert lab.do.send(run, "reply", 1, id="a").delivery == "repeated"
    with pytest.raises(RetinueError, match="already ended"):
        lab.do.send(run, "reply", 1)
    why = lab.do.why(run, "4817.25")
    assert (why.origin, why.path[-1].description, why.path[-1].arguments) == (
        "input",
        "the message reply",
        {"by": "ann"},
    )
    assert [one.message for one in lab.do.explain(run).findings] == ["No task has taken the message 'replay'."]
    assert not lab.do.verify(run).problems


def test_waiting_and_sleeping_hold_no_slot(lab):
    team = lab.team("""
        concurrency: 1
        steps:
          - {id: rest, sleep: 1h}
          - {id: reply, wait: "reply-${{ item }}", for_each: [a, b]}
          - {id: work, agent: same}
    """)
    run = lab.start(team)
    lab.until_status(run, "succeeded", "work")
    [rest] = waiting(lab, run, "rest")
    assert (rest.message, round((rest.until - rest.since).total_seconds())) == (None, 3600)
    lab.do.send(run, "reply-b", 2)
    lab.until_status(run, "succeeded", "reply.1")
    assert statuses(lab.do.show(run))["reply.0"] == "running"
    assert "sleeps until" in lab.cli("show", run).stdout


def test_a_missed_deadline_fails_the_step_and_a_rerun_waits_only_for_that(lab):
    team = lab.team("""
        steps:
          - {id: rest, sleep: 10ms}
          - {id: first, wait: reply, after: rest}
          - {id: second, wait: reply, after: first, deadline: 10ms}
        output: ["${{ steps.first }}", "${{ steps.second }}"]
    """)
    run = lab.start(team, {"case": 1})
    lab.do.send(run, "reply", "one")
    failed = by_key(lab.wait(run))["second"]
    assert (failed.error, failed.retry_count) == ("No message 'reply' came before the deadline.", 0)

    path = lab.project / f"workflows/{team}.yaml"
    path.write_text(path.read_text().replace("deadline: 10ms", "deadline: 1h").replace("rest}", "rest, deadline: 1h}"))
    lab.do.rerun(run, latest=True, refresh=True)
    waiting(lab, run, "second")
    lab.do.send(run, "reply", "two")
    again = lab.wait(run)
    assert (again.output, by_key(again)["rest"].reused) == (["one", "two"], True)

    assert lab.do.forecast(run).to_run == []
    assert lab.do.forecast(run, {"case": 2}).to_run == ["rest"]  # a message about one input is none about another
    fork = lab.wait(lab.do.fork(run, outputs={"second": "three"}))
    assert (fork.output, lab.do.diff(run, fork.run_id).first) == (["one", "three"], "second")

    lab.do.fail(run, "first")
    lab.do.rerun(run)
    waiting(lab, run, "first")  # for a new message: neither "one" nor "two" is handed out again


def test_a_message_must_fit_its_schema(lab):
    team = lab.team("""
        steps:
          - {id: go, wait: go}
          - {id: count, wait: count, after: go, schema: {type: integer}}
    """)
    run = lab.start(team)
    assert lab.do.send(run, "count", "early and wrong").delivery == "kept"
    lab.do.send(run, "go")
    waiting(lab, run, "count")
    for name, value, cause in [
        ("count", "three", "is not of type 'integer'"),
        ("", 1, "cannot name a message"),
        ("other", "x" * 2**20, "limit of 1 MiB"),
    ]:
        with pytest.raises(RetinueError, match=cause):
            lab.do.send(run, name, value)
    lab.do.send(run, "count", 3)
    assert lab.wait(run).output == 3


def test_a_message_that_a_cancelled_task_never_took_goes_to_the_next(lab):
    team = lab.team("steps: [{id: a, wait: x, on_failure: continue}, {id: go, wait: go}, {id: b, wait: x, after: go}]")
    run = lab.start(team)
    waiting(lab, run, "a")
    lab.do.send(run, "go")
    waiting(lab, run, "b")
    lab.do.pause(run, "a")
    assert lab.do.send(run, "x", "mine").delivery == "delivered"
    lab.do.cancel(run, "a")
    assert lab.wait(run).output == "mine"


def test_a_python_team_receives(lab):
    run = lab.start("bargain", {"topic": "rope"})
    lab.do.send(run, "offer", {"price": 12})
    assert lab.wait(run).output == [12, None]
    assert lab.wait(lab.do.fork(run)).output == [12, None]
    assert lab.do.forecast(run, {"topic": "tar"}).reused == []


@pytest.mark.slow
def test_a_python_team_takes_the_first_of_two(lab):
    run = lab.start("first_of_two")
    waiting(lab, run, "b")
    lab.do.send(run, "a", 1)
    waiting(lab, run, "again")
    lab.do.send(run, "b", 2)
    assert lab.wait(run).output == [1, 2]


def test_an_agent_receives(lab):
    calls = [
        Call("receive", name="x", deadline="soon"),
        Call("receive", name="x", deadline="10ms"),
        Call("receive", name="x"),
    ]
    lab.model.script = lambda ask: calls[ask.turn - 1] if ask.turn <= len(calls) else ask.news[0]
    run = lab.start(lab.team("agents: [{name: a, tools: [receive]}]"))
    until(lambda: len(lab.model.asks) == 3)
    lab.do.send(run, "x", {"code": 90417})
    assert json.loads(lab.wait(run).output) == {"code": 90417}
    assert "is not a duration" in lab.model.asks[1].news[0]
    assert lab.model.asks[2].news == ["No message came before the deadline."]
    assert lab.do.why(run, "90417").path[-1].kind == "message"
    assert (lab.wait(lab.do.fork(run, model="openai-chat:gpt-4o")).status, len(lab.model.asks)) == ("succeeded", 8)


@pytest.mark.slow
def test_waits_in_child_workflows_get_their_messages(new_lab):
    lab = new_lab()
    lab.start_ready_worker(constants={"SHARD_SIZE": 2})
    run = lab.start(lab.team("steps: [{id: reply, wait: 'r${{ item }}', for_each: '${{ range(5) | list }}'}]"))
    lab.do.send(run, "r4", 4)
    for number in range(4):
        waiting(lab, run, f"reply.{number}")
        lab.do.send(run, f"r{number}", number)
    assert lab.wait(run).output == [0, 1, 2, 3, 4]
    assert len(lab.sql("SELECT 1 FROM retinue.executions WHERE run_id = $1", run)) > 1


@pytest.mark.slow
def test_a_deadline_and_a_sleep_go_on_through_a_kill(new_lab):
    lab = new_lab()
    worker = lab.start_worker()
    team = lab.team("steps: [{id: rest, sleep: 3s}, {id: reply, wait: x, deadline: 3s, otherwise: late}]")
    run = lab.start(team)
    [rest], _ = waiting(lab, run, "rest"), waiting(lab, run, "reply")
    worker.kill()
    lab.start_worker()
    assert lab.wait(run).output == "late"
    [call] = lab.do.task(run, "rest").calls
    assert (call.started_at, call.ended_at >= rest.until) == (rest.since, True)


@pytest.mark.slow
def test_messages_are_encrypted_archived_and_forgotten_with_their_run(new_lab):
    lab = new_lab(env={"RETINUE_KEY": "k" * 40})
    lab.start_worker()
    run = lab.start(lab.team(TWO.replace("wait: reply", "wait: quokka")))
    lab.do.send(run, "quokka", "wombat", id="numbat")
    waiting(lab, run, "second")
    lab.do.pause(run)
    lab.do.send(run, "quokka", "dingo")
    lab.do.cancel(run)
    for table in ("messages", "waits", "events", "calls", "tasks", "snapshots"):
        stored = str(lab.sql(f"SELECT * FROM retinue.{table}"))
        assert not any(word in stored for word in ("quokka", "wombat", "numbat", "dingo")), table

    lab.history(run)
    lab.cli("archive", run)
    lab.cli("import", *lab.project.rglob("*.jsonl*"))
    assert lab.do.send(run, "quokka", id="numbat").delivery == "repeated"
    assert lab.wait(lab.do.rerun(run)).output == ["wombat", "dingo"]
    lab.history(run)
    lab.do.forget(run)
    assert lab.sql("SELECT 1 FROM retinue.messages UNION SELECT 1 FROM retinue.waits") == []
    assert not lab.do.verify(run).problems


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("{id: a, wait: x, sleep: 1s}", "either"),
        ("{id: a, wait: x, deadline: soon}", "'soon' is not a duration"),
        ("{id: a, sleep: -1}", "`sleep`: "),
        ("{id: a, wait: ' '}", "cannot name a message"),
        ("{id: a, wait: x, otherwise: 1}", "`otherwise` is what the step gives at its `deadline`"),
        ("{id: a, agent: same, deadline: 1h}", "`deadline` is for a step with `wait`"),
        ("{id: a, wait: x, prompt: Hello}", "takes no `prompt`"),
        ("{id: a, wait: x, schema: {type: text}}", "there is no type 'text'"),
        ("{id: a, wait: x, shema: {}}", "Did you mean 'schema'"),
        ("{id: a, wait: '${{ steps.b }}'}", "unknown step 'b'"),
    ],
)
def test_a_bad_step_is_refused(lab, tmp_path, step, cause):
    (path := tmp_path / "bad.yaml").write_text(f"steps:\n  - {step}\n")
    with pytest.raises(RetinueError, match=f"bad.yaml:2: .*{cause}"):
        lab.start(str(path))
