"""`client.stream`, and the text that `retinue run` shows on a terminal."""

import json
import os
import threading

import pytest
from lab import MODELS, Hold, attempts, until
from listening import Listener, held_at, texts

from retinue import RetinueError
from retinue.testing import Answer, Call, Reply, Say, Slowly

slow = pytest.mark.slow
WRITER = "agents: [{name: a, instructions: Write., tools: [lookup], backoff: {initial: 10ms}}]"
OWN = "agents: [helper]\nsteps: [{id: a, agent: helper, prompt: go}]"
LETTER = 'Dear "Ann", write to ann@example.org or call +44 20 7946 0958.\nThen wait here. Yours, 李明'
MASKED = 'Dear "Ann", write to [email] or call [phone].\nThen wait here. Yours, 李明'
BEGUN = 'Dear "Ann", write to [email] or call [phone].\nThen '


def begin_letter(lab, team=WRITER, **options):
    """Returns when the reader has the first half, and the model waits in the middle of its answer."""
    hold = Hold()
    lab.model.script = lambda ask: held_at("wait here", hold, Answer(LETTER, "She asked."))
    listener = Listener(lab, run := lab.start(lab.team(team), "go", stream=True, **options))
    until(lambda: listener.text().startswith(BEGUN))
    return run, listener, hold


def read(lab, run, key=None, **options):
    return Listener(lab, run, key, **options).finish().items


@pytest.mark.parametrize("team", [WRITER, pytest.param(OWN, marks=slow)], ids=["declared", "own"])
@pytest.mark.parametrize("protocol", ["chat", *(pytest.param(name, marks=slow) for name in ("responses", "messages"))])
def test_text_comes_masked_while_it_is_written_and_changes_nothing(lab, team, protocol):
    run, listener, hold = begin_letter(lab, team, model=MODELS[protocol])
    assert "Yours" not in listener.text() and lab.events(run, "model_call_finished") == []
    hold.release()
    view = lab.wait(run)
    assert (view.output, view.usage.total_tokens) == (LETTER, lab.model.tokens)
    assert (listener.finish().text(), listener.of_type("discard")) == (MASKED, [])
    assert listener.text("reasoning") == ("She asked." if team == WRITER else "")
    assert [item.event for item in listener.of_type("event")] == lab.events(run)


def test_reading_on_from_any_item_gives_just_the_rest(lab):
    hold = Hold()

    def break_off():
        hold()
        raise ConnectionResetError

    replies = iter(
        [[Say("Let me look. "), Call("lookup", key="k")], held_at("and more", break_off, "Wrong start and more")]
    )
    lab.model.script = lambda ask: next(replies, Slowly(LETTER))
    listener = Listener(lab, run := lab.start(lab.team(WRITER), "go", stream=True))
    until(lambda: "Wrong start" in listener.text())
    late = Listener(lab, run, after="now")
    until(lambda: late.text().startswith("Wrong start"))
    hold.release()
    items = listener.finish().items
    assert texts(items) == {("a", 1, "turn.1"): "Let me look. ", ("a", 2, "turn.2"): MASKED}
    assert [(item.attempt, item.call) for item in listener.of_type("discard")] == [(1, "turn.2")]
    assert late.finish().text() == MASKED
    for number, item in enumerate(items):
        assert read(lab, run, after=item.id) == items[number + 1 :]
    assert read(lab, run, "a") == [item for item in items if item.task_key == "a"]
    assert not any(b"Wrong start" in event.SerializeToString() for event in lab.history(run).events)


def test_with_no_listener_nothing_is_streamed_or_stored_and_a_late_reader_gets_the_text_whole(lab):
    lab.model.script = lambda ask: Answer({"to": "ann@example.org", "password": "a b", "count": 2})
    run = lab.run(lab.team("agents: [{name: a, instructions: Fill., output: {type: object}}]"), "go").run_id
    [text] = [item.text for item in read(lab, run) if item.type == "text"]
    assert json.loads(text) == {"to": "[email]", "password": "[secret]", "count": 2}
    assert not lab.model.asks[0].body.get("stream")
    assert (
        lab.sql(
            "SELECT FROM retinue.pieces WHERE run_id = $1 UNION ALL SELECT FROM retinue.listeners WHERE run_id = $1",
            run,
        )
        == []
    )

    lab.wait(lab.do.rerun(run))
    assert [item.event.event_type for item in read(lab, run)].count("run_created") == 1
    for options, why in [({"after": "7"}, "no place in a stream"), ({"key": "b"}, "no task 'b'")]:
        with pytest.raises(RetinueError, match=why):
            read(lab, run, **options)


def test_of_a_wide_run_only_some_calls_are_streamed_and_all_text_arrives(lab):
    hold = Hold()
    lab.model.script = lambda ask: hold() or f"about {ask.prompt}"
    team = lab.team("""
        concurrency: 12
        agents: [{name: a, instructions: Write.}]
        steps: [{id: each, agent: a, for_each: "${{ input }}"}]
    """)
    listener = Listener(lab, lab.start(team, list(range(12)), stream=True))
    until(lambda: len(lab.model.asks) == 12)
    hold.release()
    assert sum(bool(ask.body.get("stream")) for ask in lab.model.asks) == 8
    assert sorted(texts(listener.finish().items).values()) == sorted(f"about {number}" for number in range(12))


def test_a_server_that_refuses_streams_is_asked_without_one(lab):
    refusal = Reply(400, {"error": {"message": "Your organization must be verified to stream this model."}})
    lab.model.script = lambda ask: (
        refusal if ask.body.get("stream") else Call("lookup", key="k") if ask.turn == 1 else "ok"
    )
    run = lab.start(lab.team(WRITER), "go", stream=True, model="openai-chat:no-streams")
    assert Listener(lab, run).finish().text() == "ok"
    view = lab.wait(run)
    assert (view.output, attempts(view.tasks[0])) == ("ok", ["succeeded"])
    assert [bool(ask.body.get("stream")) for ask in lab.model.asks] == [True, False, False]


@slow
def test_a_server_that_ignores_the_wish_for_a_stream_fails_no_task(lab):
    lab.model.script = lambda ask: Reply(body={"choices": []}) if ask.body.get("stream") else "ok"
    run = lab.start(lab.team(WRITER), "go", stream=True, model="openai-chat:bad-streams")
    assert (Listener(lab, run).finish().text(), lab.wait(run).output) == ("ok", "ok")
    assert [bool(ask.body.get("stream")) for ask in lab.model.asks] == [True, True, False]


def test_a_streamed_answer_that_a_budget_cuts_off_is_discarded(lab):
    lab.model.script = lambda ask: Slowly("word " * 4000, lambda written: None if len(written) < 99 else hold())
    hold = Hold()
    listener = Listener(lab, run := lab.start(lab.team(WRITER), "go", stream=True, budget=2000))
    until(listener.text)
    hold.release()
    lab.until_status(run, "paused")
    until(lambda: listener.of_type("discard"))
    assert (listener.text(), lab.do.summary(run).usage.total_tokens) == ("", lab.model.tokens)


def test_a_terminal_shows_the_text_as_it_is_written(lab, monkeypatch):
    hold, shown = Hold(), bytearray()
    lab.model.script = lambda ask: held_at("wait here", hold, "\x1b]0;x\x07 " + LETTER)
    screen, device = os.openpty()

    def watch():
        while not shown.endswith(b"END"):
            shown.extend(os.read(screen, 4096))

    threading.Thread(target=watch, daemon=True).start()
    monkeypatch.setitem(lab.env, "TERM", "xterm")
    command = lab.spawn("run", lab.team(WRITER), "-i", "topic=go", stderr=device, stdout=device)
    until(lambda: b"write to [email] or call [phone]." in shown or command.poll() is not None)
    assert command.poll() is None, shown.decode()
    assert b"Yours" not in shown and b"\x1b]0;" not in shown
    hold.release()
    assert command.wait() == 0
    os.write(device, b"END")
    until(lambda: shown.endswith(b"END"))
    os.close(screen), os.close(device)


@slow
def test_after_a_kill_the_reader_is_told_to_discard_and_pieces_are_encrypted_and_forgotten(new_lab):
    lab = new_lab(env={"RETINUE_KEY": "k" * 32})
    worker = lab.start_ready_worker()
    run, listener, hold = begin_letter(lab)
    worker.kill()
    hold.release()
    lab.start_worker()
    assert texts(items := listener.finish().items) == {("a", 2, "turn.1"): MASKED}
    [discard] = listener.of_type("discard")
    assert items[items.index(discard) + 1].event.event_type == "task_interrupted"
    assert read(lab, run, after=items[items.index(discard) - 1].id)[0] == discard
    bodies = [body for (body,) in lab.sql("SELECT body FROM retinue.pieces")]
    assert bodies and not any(b"write to" in body for body in bodies)
    assert lab.do.verify(run).problems == []
    lab.do.forget(run)
    assert (lab.sql("SELECT FROM retinue.pieces"), texts(read(lab, run))) == ([], {})


@slow
def test_a_model_can_be_set_to_stream_always_or_never(new_lab):
    config = "models: {'openai-chat:always': {stream: true}, 'openai-chat:never': {stream: false}}"
    lab, hold = new_lab(files={"retinue.yaml": config}), Hold()
    lab.start_ready_worker()
    lab.model.script = lambda ask: held_at("wait here", hold, LETTER)
    run = lab.start(lab.team(WRITER), "go", model="openai-chat:always")
    hold.wait()
    assert lab.sql("SELECT FROM retinue.pieces") == []
    listener = Listener(lab, run, "a")
    until(lambda: listener.text().startswith(BEGUN))
    hold.release()
    assert listener.finish().text() == MASKED
    lab.run(lab.team(WRITER), "go", model="openai-chat:never", stream=True)
    assert not lab.model.asks[-1].body.get("stream")
