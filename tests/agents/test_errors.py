"""A provider's error is sorted by its cause, whatever its status and its protocol."""

from collections import Counter

import pytest
from agents.provider_errors import FINAL, PASSING, completion
from lab import MODELS, attempts, by_key

from retinue.testing import Reply

TEAM = """
concurrency: 20
agents: [{name: a, backoff: {initial: 1ms}}]
steps: [{id: s, agent: a, for_each: "${{ input }}", key: "${{ item }}", on_failure: continue}]
"""
FAILURES = 3
"""One more than the default `max_retries` would allow."""


def cases(table):
    return [(protocol, case) for protocol in table for case in table[protocol]]


@pytest.fixture(scope="module")
def tried(shared_lab):
    """Runs all cases of a table and a protocol at once, and gives a case's task and its number of requests."""
    lab, done = shared_lab, {}

    def run(table, protocol, case):
        if (id(table), protocol) not in done:
            asked = Counter()

            def script(ask):
                asked[ask.prompt] += 1
                return table[protocol][ask.prompt][0] if asked[ask.prompt] <= FAILURES else "done"

            lab.model.script = script
            ended = lab.run(lab.team(TEAM), list(table[protocol]), model=MODELS[protocol])
            done[id(table), protocol] = by_key(ended), asked
        tasks, asked = done[id(table), protocol]
        return tasks[f"s.{case}"], asked[case]

    return run


@pytest.mark.parametrize(("protocol", "case"), cases(FINAL))
def test_what_cannot_succeed_is_sent_once_and_says_why(tried, protocol, case):
    task, requests = tried(FINAL, protocol, case)
    _, error_type, fix, said = FINAL[protocol][case]
    assert (task.status, task.error_type, requests) == ("failed", error_type, 1)
    assert said in task.error
    assert fix in task.error


@pytest.mark.parametrize(("protocol", "case"), cases(PASSING))
def test_what_may_pass_uses_up_no_retry_and_keeps_its_message(tried, protocol, case):
    task, _ = tried(PASSING, protocol, case)
    assert (attempts(task), task.retry_count) == (["failed"] * FAILURES + ["succeeded"], 0)
    assert PASSING[protocol][case][1] in task.attempts[0].error


@pytest.mark.parametrize("protocol", MODELS)
@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply(200, {"error": "Unexpected endpoint or method."}), "Unexpected endpoint"),
        (Reply(200, b"<html>Please sign in</html>", {"Content-Type": "text/html"}), "Please sign in"),
    ],
    ids=["an error of no known kind", "a web page"],
)
def test_a_200_that_is_no_answer_gets_the_usual_retries_and_is_quoted(lab, protocol, reply, said):
    lab.model.script = lambda ask: reply
    [task] = lab.run(lab.team(TEAM), ["go"], model=MODELS[protocol]).tasks
    assert attempts(task) == ["failed"] * 3
    assert said in task.error


def test_an_answer_that_speaks_of_errors_is_an_answer(lab):
    text = '{"error": {"message": "prompt is too long"}}'
    lab.model.script = lambda ask: completion(content=text)
    assert lab.run("one", {"agent": "helper", "input": "go"}).output == text


def test_a_refusal_is_paid_for_and_moves_on_to_a_fallback(lab):
    lab.model.script = lambda ask: FINAL["chat"]["refusal"][0] if ask.model == "first" else "done"
    run = lab.run(lab.team("agents: [{name: a, model: [openai-chat:first, openai-chat:second]}]"), "go", model=None)
    assert (run.output, run.usage.total_tokens) == ("done", lab.model.tokens + 15)


def test_an_empty_account_is_explained(lab):
    lab.model.script = lambda ask: FINAL["chat"]["no quota"][0]
    assert "out of credit" in lab.do.explain(lab.run(lab.team("agents: [{name: a}]"), "go").run_id).cause.message
