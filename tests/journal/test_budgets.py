"""Budgets and model limits, as the model server counts them."""

import threading
import time

import pytest
from lab import Hold, attempts, open_lab, until

from retinue import RetinueError
from retinue.testing import Call, Reply

CONFIG = """
models:
  openai-chat:narrow: {concurrent: 3}
  openai-chat:single: {concurrent: 1}
  openai-chat:rationed: {requests_per_minute: 2}
  openai-chat:metered: {tokens_per_minute: 3000}
  openai-chat:priced: {usd_per_million: {input: 100, output: 100}}
max_open_runs: 3
"""
WIDE = """
concurrency: 50
agents: [{name: a, tools: [lookup], backoff: {initial: 10ms}%s}]
steps: [{id: a, agent: a, for_each: "${{ input }}"}]
"""
FIFTY = [f"item {number} " + "word " * 200 for number in range(50)]


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files={"retinue.yaml": CONFIG}) as lab:
        for _ in range(2):
            lab.start_ready_worker("--slots", "30")
        yield lab


def settled(lab, run):
    lab.until_status(run, "paused")
    until(lambda: not lab.sql("SELECT 1 FROM retinue.attempts WHERE status = 'running'"))
    return lab.do.show(run)


def workers_of(lab, run):
    return {event.payload["worker"] for event in lab.events(run, "task_started")}


@pytest.mark.slow
def test_50_subagents_on_two_workers_never_pass_a_token_budget(lab):
    lab.model.script = lambda ask: time.sleep(0.05) or "ok"
    run = lab.start(lab.team(WIDE % ""), FIFTY, budget=9000)
    paused = settled(lab, run)
    assert 6000 < paused.usage.total_tokens == lab.model.tokens <= 9000
    assert "no room for the next call" in lab.events(run, "run_paused")[0].reasoning
    lab.cli("resume", run, "--budget", "100k")
    assert (lab.wait(run).status, len(lab.model.asks), len(workers_of(lab, run))) == ("succeeded", 50, 2)
    call = lab.events(run, "model_call_finished")[0].payload
    assert call["estimate"]["tokens"] >= call["input_tokens"] + call["output_tokens"]


def test_50_subagents_on_two_workers_never_pass_a_concurrency_limit(lab):
    lock, load, peaks = threading.Lock(), [], []

    def script(ask):
        with lock:
            load.append(ask)
            peaks.append(len(load))
        until(lambda: max(peaks) >= 3)
        time.sleep(0.03)
        with lock:
            load.pop()
        return "ok"

    lab.model.script = script
    run = lab.run(lab.team(WIDE % ""), FIFTY, model="openai-chat:narrow")
    assert (run.status, max(peaks), len(workers_of(lab, run.run_id))) == ("succeeded", 3, 2)


def test_children_share_the_budget_and_failed_attempts_count(lab):
    def script(ask):
        if ask.prompt == "go":
            return [Call("delegate", agent="a", input=str(n)) for n in range(10)] if ask.turn == 1 else "done"
        return 1 if ask.prompt != "3" or sum(one.prompt == "3" for one in lab.model.asks) > 3 else "not a number"

    lab.model.script = script
    team = "coordinator: lead\nagents: [{name: lead}, {name: a, output: {type: integer}, backoff: {initial: 10ms}}]"
    run = lab.start(lab.team(team + "\nbudget: {tokens: 2400}"), "go")
    assert settled(lab, run).usage.total_tokens == lab.model.tokens <= 2400
    lab.signal(run, "resume", {"budget": {"tokens": 50000}})
    ended = lab.wait(run)
    assert ended.usage.total_tokens == sum(task.usage.total_tokens for task in ended.tasks) == lab.model.tokens
    assert (ended.output, ended.tasks[4].retry_count) == ("done", 1)


def test_the_budget_of_one_agent(lab):
    lab.model.script = lambda ask: Call("lookup", key="k" * 300) if ask.turn < 6 else "done"
    run = lab.start(lab.team(WIDE % ", budget: {tokens: 2500}"), ["x"])
    assert settled(lab, run).usage.total_tokens <= 2500
    assert "The budget of task a.0" in lab.events(run, "run_paused")[0].reasoning
    lab.do.resume(run, budget=20000)
    assert (lab.wait(run).output, len(lab.model.asks)) == (["done"], 6)


def test_a_dollar_budget_needs_a_price(lab):
    lab.model.script = lambda ask: "ok"
    team = lab.team(WIDE % "")
    with pytest.raises(RetinueError, match="usd_per_million"):
        lab.start(team, FIFTY, budget="1usd")
    settled(lab, run := lab.start(team, ["x"], budget=10))
    with pytest.raises(RetinueError, match="usd_per_million"):
        lab.do.resume(run, budget="1usd")
    assert lab.do.show(run).status == "paused"
    paused = settled(lab, lab.start(team, FIFTY, budget="0.5usd", model="openai-chat:priced"))
    assert 0.2 < paused.usage.usd == pytest.approx(lab.model.tokens / 1e4)
    assert paused.usage.usd <= 0.5


@pytest.mark.parametrize(("model", "most"), [("rationed", 2), ("metered", 9)])
def test_limits_by_the_minute_hold_calls_back(lab, model, most):
    lab.model.script = lambda ask: "ok"
    run = lab.start(lab.team(WIDE % ""), FIFTY[:12], model=f"openai-chat:{model}")
    held_back = "SELECT 1 FROM retinue.permits WHERE state = 'waiting' AND run_id = $1 AND touched_at > asked_at + '1s'"
    until(lambda: lab.sql(held_back, run))
    assert 1 <= len(lab.model.asks) <= most
    assert lab.model.tokens <= 3000


@pytest.mark.slow
def test_waiting_for_a_limit_spends_no_timeout_and_a_big_run_starves_no_small_one(lab):
    hold = Hold()
    lab.model.script = lambda ask: hold() or "ok"
    big = lab.start(lab.team(WIDE % ""), FIFTY[:30], model="openai-chat:single")
    hold.wait()
    small = lab.start(lab.team(WIDE % ", timeout: 3s"), ["small"], model="openai-chat:single")
    until(lambda: lab.sql("SELECT 1 FROM retinue.permits WHERE run_id = $1 AND touched_at > asked_at + '3s'", small))
    hold.release()
    assert attempts(lab.wait(small).tasks[0]) == ["succeeded"]
    assert [ask.prompt for ask in lab.model.asks].index("small") <= 4
    assert lab.wait(big).status == "succeeded"


def test_max_open_runs_bounds_the_queue(lab):
    lab.model.script = lambda ask: Reply(400)
    runs = [lab.start("signed_off", "x") for _ in range(3)]
    with pytest.raises(RetinueError, match="max_open_runs"):
        lab.start("signed_off", "x")
    lab.do.cancel(runs[0])
    assert lab.run("one", {"agent": "same", "input": 1}).output == 1
