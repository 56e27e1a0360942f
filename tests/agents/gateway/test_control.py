"""Budgets, faults, forks and the record, for a program under the gateway."""

import json
import sys

import pytest
from agents.gateway.clerks import Clerk, team
from lab import attempts, until

from retinue import RetinueError
from retinue.testing import Call, Reply, Say

ONE = {"prompts": ["Invoices A1 A2."]}
EACH = [{"id": "each", "agent": "clerk", "for_each": "${{ input }}"}]


def test_the_record_is_that_of_any_agent(lab):
    Clerk(lab)
    run = lab.run(team(lab), {"prompts": ["Invoices A1 A2. Then tell ann@example.org"]}).run_id
    task = lab.do.task(run, "clerk")
    assert [(call.kind, call.position) for call in task.calls] == [
        ("model", "turn.1"), ("tool", "turn.1.0"), ("model", "turn.2"), ("tool", "turn.2.0"), ("model", "turn.3"),
    ]  # fmt: skip
    assert [message.role for message in task.calls[2].messages] == ["tool", "assistant", "call"]
    assert (task.instructions, task.tools, task.calls[1].reasoning) == ("Pay.", ["pay", "submit"], "Paying. ")
    assert (task.calls[1].arguments, task.calls[1].result) == ({"invoice": "A1"}, "receipt-A1 for 4817.25")
    assert ("ann@example.org" in task.model_dump_json(), lab.do.verify(run).problems) == (False, [])


def test_ten_tasks_at_once_stay_under_their_runs_budget(lab):
    lab.model.script = lambda ask: [Say("word " * 800), Call("pay", invoice="A")]
    run = lab.start(team(lab, steps=EACH), [{"prompts": [f"go {n}"]} for n in range(10)], budget="30000")
    until(lambda: lab.do.status(run).paused_by_budget)
    until(lambda: not lab.do.show(run).counts.get("running"))
    usage = lab.do.show(run).usage
    assert 10_000 < usage.input_tokens + usage.output_tokens == lab.model.tokens <= 30_000


def test_a_brief_fault_is_unseen_and_an_outage_resumes_the_program(lab):
    clerk, faults = Clerk(lab), {1: [529], 2: [500, 429, 503]}
    lab.model.script = lambda ask: (
        Reply(faults[ask.turn].pop(), headers={"retry-after-ms": "1"}) if faults.get(ask.turn) else clerk(ask)
    )
    view = lab.run(team(lab, backoff={"initial": 0.01}), ONE)
    assert (view.error, attempts(view.tasks[0]), lab.marks("paid")) == (None, ["failed", "succeeded"], ["A1", "A2"])


def test_a_refusal_of_the_provider_reaches_the_program_without_the_key(lab):
    lab.model.script = lambda ask: Reply(401, {"error": {"message": f"Wrong key: {ask.headers['authorization']}"}})
    view = lab.run(team(lab, max_retries=0), ONE)
    assert ("HTTP Error 401" in view.error, len(lab.model.asks)) == (True, 1)
    assert "Wrong key: Bearer [key]" in lab.do.task(view.run_id, "clerk", reveal=True).calls[0].error


def test_a_fork_swaps_the_model_within_the_protocol_and_pays_nothing_twice(lab):
    Clerk(lab)
    run = lab.run(team(lab), ONE, model=None)
    fork = lab.wait(lab.do.fork(run.run_id, model="openai:other"))
    assert [ask.model for ask in lab.model.asks] == ["scripted"] * 3 + ["other"] * 3
    assert (fork.output, lab.marks("paid")) == (run.output, ["A1", "A2"])
    assert "speaks openai's protocol" in lab.wait(lab.do.fork(run.run_id, model="anthropic:other")).error


def test_storage_grows_in_step_with_the_turns(lab):
    def stored(turns):
        lab.model.script = lambda ask: Call("pay", invoice=f"{turns}-{ask.turn:03}" * 20) if ask.turn < turns else "end"
        run = lab.run(team(lab), {"prompts": ["go"]}).run_id
        query = "SELECT sum(length(body)) FROM retinue.snapshots JOIN retinue.run_snapshots USING (digest)"
        return lab.sql(f"{query} WHERE run_id = $1", run)[0][0] / turns

    assert stored(40) < 1.1 * stored(10)


PROBE = """
import http.client, json, os, sys, time, urllib.parse
url, answers = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]), []
for method, path, body, more in json.load(sys.stdin):
    connection = http.client.HTTPConnection(url.netloc, timeout=more.pop("timeout", 60))
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "anthropic-version": "2023-06-01"} | more
    connection.request(method, path, body if isinstance(body, str) else json.dumps(body), headers)
    try:
        response = connection.getresponse()
        answers.append([response.status, json.load(response)])
    except TimeoutError:
        connection.close()
        os.makedirs("marks", exist_ok=True)
        open("marks/gave-up", "w").write("x")
print(json.dumps({"answers": answers, "keys": [os.environ["OPENAI_API_KEY"], os.environ["ANTHROPIC_API_KEY"]]}))
"""
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}], "max_tokens": 50}
CHAT, MESSAGES = "/openai/v1/chat/completions", "/anthropic/v1/messages"


def probe(lab, requests):
    agent = {"name": "probe", "command": [sys.executable, "-c", PROBE], "gateway": True, "output": {"type": "object"}}
    return lab.start(lab.team(json.dumps({"agents": [agent | {"max_retries": 0}]})), requests, model=None)


def test_only_good_requests_to_listed_routes_with_the_token_pass(lab):
    vectors = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7}}
    lab.model.script = lambda ask: Reply(body=vectors) if "input" in ask.body else "hi"
    cases = [
        (401, "POST", CHAT, HELLO, {"Authorization": "Bearer scripted"}),
        (404, "GET", "/openai/v1/files", "", {}),
        (404, "GET", "/openai/v1/models/../files", "", {}),
        (404, "POST", "/openai/v1/messages", HELLO, {}),
        (400, "POST", CHAT, "{", {}),
        (400, "POST", CHAT, HELLO | {"messages": [1]}, {}),
        (400, "POST", CHAT, HELLO | {"max_tokens": "many"}, {}),
        (400, "POST", CHAT, HELLO | {"functions": [{"name": "pay"}]}, {}),
        (400, "POST", MESSAGES, {"messages": []}, {}),
        (413, "POST", MESSAGES, "{}", {"Content-Length": str(2**30)}),
        (200, "POST", f"{MESSAGES}/count_tokens", HELLO, {}),
        (200, "POST", "/openai/v1/embeddings", {"model": "e", "input": "text"}, {}),
        (200, "POST", f"{MESSAGES}?beta=true", HELLO, {"anthropic-beta": "new-thing"}),
    ]
    view = lab.wait(probe(lab, [case[1:] for case in cases]))
    assert view.error is None
    output = lab.do.show(view.run_id, reveal=True).output
    assert [status for status, _ in output["answers"]] == [case[0] for case in cases]
    assert all(body["error"]["message"] for status, body in output["answers"] if status != 200)
    assert (output["answers"][9][1]["type"], output["answers"][11][1]) == ("error", vectors)
    assert "scripted" not in output["keys"]
    _, ask = lab.model.asks
    assert (ask.headers["x-api-key"], ask.headers["anthropic-beta"]) == ("scripted", "new-thing")
    assert ("authorization" in ask.headers, view.usage.input_tokens + view.usage.output_tokens) == (
        False,
        lab.model.tokens + 7,
    )


def test_a_clients_retry_joins_the_call_that_is_under_way(lab):
    lab.model.script = lambda ask: until(lambda: lab.marks("gave-up")) and "hi"
    view = lab.wait(probe(lab, [("POST", CHAT, HELLO, {"timeout": 1}), ("POST", CHAT, HELLO, {})]))
    assert (view.output["answers"][0][1]["choices"][0]["message"]["content"], len(lab.model.asks)) == ("hi", 1)


@pytest.mark.parametrize(
    "agent, message",
    [
        ("{name: a, gateway: true}", "`gateway` is for a `command`"),
        ("{name: a, command: [x], gateway: {effects: {pay: never}}}", "'once'"),
        ("{name: a, command: [x], gateway: {aproval: [pay]}}", "Did you mean 'approval'"),
    ],
)
def test_a_mistake_in_the_options_is_refused(lab, agent, message):
    name = lab.team(f"agents: [{agent}]")
    with pytest.raises(RetinueError, match=message):
        lab.start(name, "")
    (lab.project / f"workflows/{name}.yaml").unlink()
