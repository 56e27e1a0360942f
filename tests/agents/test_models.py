"""Model calls: what providers do wrong, and what a retry repeats."""

import json

import pytest
from lab import attempts

from retinue.testing import Answer, Call, Reply

AGENT = """
agents:
  - name: a
    tools: [lookup, nap]
    backoff: {initial: 10ms}
"""


def completion(message, finish="stop", **usage):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15} | usage
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
    return Reply(
        body={"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    )


def raw_call(name, arguments, id):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def test_a_declared_agent_records_its_reasons_and_tokens(lab):
    lab.model.script = lambda ask: (
        Call("lookup", key="k", call_reason="I need k") if ask.turn == 1 else Answer(ask.news[0], "k said so", 0.8)
    )
    run = lab.run(lab.team(AGENT), "go")
    [task] = run.tasks
    assert (run.output, task.reasoning, task.confidence) == ("value of k", "k said so", 0.8)
    assert run.usage.total_tokens == task.usage.total_tokens == lab.model.tokens > 0
    [started] = lab.events(run.run_id, "tool_call_started")
    assert (started.reasoning, started.payload["arguments"]["summary"]) == ("I need k", '{"key": "k"}')


def test_500_every_time_makes_exactly_three_requests_if_max_retries_says_so(lab):
    lab.model.script = lambda ask: Reply(500)
    run = lab.run(lab.team(AGENT + "    max_retries: 2\n"), "go")
    assert (run.status, len(lab.model.asks), attempts(run.tasks[0])) == ("failed", 3, ["failed"] * 3)


def test_429_is_waited_out_for_as_long_as_it_says(lab):
    lab.model.script = lambda ask: Reply(429, headers={"Retry-After": "2"}) if len(lab.model.asks) == 1 else "ok"
    first, second = lab.run(lab.team(AGENT), "go").tasks[0].attempts
    assert (second.started_at - first.ended_at).total_seconds() >= 1.99


@pytest.mark.parametrize(
    ("status", "message", "fix"),
    [
        (400, "maximum context length exceeded", "Give the subagent less"),
        (401, "bad key", "API key"),
        (404, "no such model", "model's name"),
    ],
)
def test_a_refusal_fails_once_with_its_cause_and_fix(lab, status, message, fix):
    lab.model.script = lambda ask: Reply(status, {"error": {"message": message}})
    [task] = lab.run(lab.team(AGENT), "go").tasks
    assert len(lab.model.asks) == 1
    assert message in task.error
    assert fix in task.error


@pytest.mark.parametrize(("model", "cause"), [("nowhere:x", "Names are like"), ("deepseek:x", "DEEPSEEK_API_KEY")])
def test_a_model_that_cannot_be_used_fails_once(lab, model, cause):
    [task] = lab.run(lab.team(f"agents: [{{name: a, model: '{model}'}}]"), "go", model=None).tasks
    assert attempts(task) == ["failed"]
    assert cause in task.error


def test_a_retry_starts_at_the_turn_that_failed(lab):
    def script(ask):
        if len(lab.model.asks) == 6:
            return Reply(529)
        return Call("lookup", key=str(ask.turn)) if ask.turn < 7 else "done"

    lab.model.script = script
    run = lab.run(lab.team(AGENT), "go")
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 3, 4, 5, 6, 6, 7]
    assert lab.model.asks[5].body == lab.model.asks[6].body
    assert (lab.marks("lookup"), run.usage.total_tokens) == (list("123456"), lab.model.tokens)


def test_an_answer_that_failed_validation_is_asked_for_anew(lab):
    def script(ask):
        if ask.turn == 1:
            return Call("lookup", key="k")
        return 7 if len(lab.model.asks) > 4 else "not a number"

    lab.model.script = script
    run = lab.run(lab.team(AGENT + "    output: {type: integer}\n"), "go")
    assert (run.output, attempts(run.tasks[0]), lab.marks("lookup")) == (7, ["failed", "succeeded"], ["k"])
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 3, 4, 2]
    assert "does not fit its schema" in lab.model.asks[2].news[0]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion({"content": ""}), "returned nothing"),
        (completion({"content": " \n"}), "returned nothing"),
        (completion({"content": "The answer is"}, "length"), "cut off"),
        (completion({"tool_calls": [raw_call("lookup", '{"key": "a"}', "1")]}, "length"), "cut off"),
    ],
)
def test_an_empty_or_cut_answer_is_no_success(lab, reply, cause):
    lab.model.script = lambda ask: reply
    run = lab.run("one", {"agent": "helper", "input": "go"})
    assert (run.status, lab.marks("lookup"), run.usage.total_tokens) == ("failed", [], 45)
    assert cause in run.error


@pytest.mark.parametrize("id", ["same", ""])
def test_a_server_that_repeats_or_omits_call_ids(lab, id):
    def script(ask):
        if ask.turn < 3:
            calls = [raw_call("lookup", json.dumps({"key": f"{ask.turn}{n}"}), id) for n in "ab"]
            return completion({"tool_calls": calls}, "tool_calls")
        return Reply(500) if len(lab.model.asks) == 3 else "done"

    lab.model.script = script
    assert lab.run(lab.team(AGENT), "go").output == "done"
    results = [message["content"] for message in lab.model.asks[-1].body["messages"] if message["role"] == "tool"]
    assert results == ["value of 1a", "value of 1b", "value of 2a", "value of 2b"]
    assert len(lab.marks("lookup")) == 4


def test_the_error_of_a_read_tool_reaches_the_model_and_the_record(lab):
    lab.model.script = lambda ask: Call("lookup", key="missing") if ask.turn == 1 else ask.news[0]
    run = lab.run(lab.team(AGENT), "go")
    assert "not found: missing" in run.output
    assert "not found: missing" in lab.events(run.run_id, "tool_call_finished")[0].payload["error"]["summary"]


def test_parallel_calls_keep_their_own_results_in_a_replay(lab):
    def script(ask):
        if ask.turn == 1:
            return [Call("nap", name="slow", seconds=0.4), Call("nap", name="quick", seconds=0)]
        return Reply(500) if len(lab.model.asks) == 2 else ", ".join(ask.news)

    lab.model.script = script
    assert lab.run(lab.team(AGENT), "go").output == "slow woke, quick woke"
    assert lab.marks("nap") == ["quick", "slow"]


def test_max_turns_ends_a_loop(lab):
    lab.model.script = lambda ask: Call("lookup", key="again")
    run = lab.run(lab.team(AGENT + "    max_turns: 3\n"), "go")
    assert (len(lab.model.asks), run.tasks[0].error_type) == (3, "max_turns")


def test_fallback_models_are_tried_in_order(lab):
    lab.model.script = lambda ask: Reply(503) if ask.model == "first" else ask.model
    run = lab.run(lab.team(AGENT + "    model: [openai-chat:first, openai-chat:second]\n"), "go", model=None)
    assert (run.output, attempts(run.tasks[0])) == ("second", ["succeeded"])
    calls = lab.events(run.run_id, "model_call_failed", "model_call_finished")
    assert [event.payload["model"] for event in calls] == ["openai-chat:first", "openai-chat:second"]


def test_cached_and_reasoning_tokens_are_counted_once_and_priced(lab):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    usage |= {"prompt_tokens_details": {"cached_tokens": 800}, "completion_tokens_details": {"reasoning_tokens": 60}}
    lab.model.script = lambda ask: completion({"content": "hi"}, **usage)
    run = lab.run("one", {"agent": "helper", "input": "go"}, model="openai-chat:gpt-4o")
    assert (run.usage.input_tokens, run.usage.output_tokens) == (1000, 100)
    assert run.usage.usd == pytest.approx((200 * 2.5 + 800 * 1.25 + 100 * 10) / 1e6)


def test_an_existing_agent_keeps_its_tools_and_deps(lab):
    def script(ask):
        if ask.turn == 1:
            return [Call("plain", text="you"), Call("lookup", key="k")]
        return Reply(500) if len(lab.model.asks) == 2 else " and ".join(ask.news)

    lab.model.script = script
    run = lab.run("one", {"agent": "helper", "input": "go"})
    assert (run.output, lab.marks("plain"), lab.marks("lookup")) == ("hello you and value of k", ["you"], ["k"])
    assert "call_reason" not in json.dumps(lab.model.asks[0].body)


def test_explain_asks_an_existing_agent_for_its_reasoning(lab):
    lab.model.script = lambda ask: Answer({"points": 3}, "three it is", 0.6)
    [task] = lab.run("one", {"agent": "scorer", "input": "go"}).tasks
    assert (task.output, task.reasoning, task.confidence) == ({"points": 3}, "three it is", 0.6)


def test_a_function_asks_agents_through_the_journal(lab):
    def script(ask):
        first = [earlier.prompt for earlier in lab.model.asks].count("22") == 1
        return Reply(500) if ask.prompt == "22" and first else {"points": int(ask.prompt)}

    lab.model.script = script
    assert lab.run("one", {"agent": "asker", "input": ["1", "22"]}).output == [1, 22]
    assert sorted(ask.prompt for ask in lab.model.asks) == ["1", "22", "22"]
