"""Prompt caching, on servers that keep the providers' rules for it."""

import json

import pytest
from agents.reading import (
    CLAUDE,
    FILES,
    calls_of,
    each_protocol,
    numbers,
    reading,
    start,
    text,
)
from lab import Hold, attempts, open_lab

from retinue.testing import Call, Reply


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker()
        yield lab


@pytest.mark.parametrize("agent", ["declared", pytest.param("reader", marks=pytest.mark.slow)])
def test_30_turns_read_over_80_percent_from_the_cache_across_a_kill(new_lab, agent):
    lab, hold, read = new_lab(files=FILES), Hold(), reading(29, words=1000)

    def script(ask):
        if len(lab.model.asks) == 15:
            hold()
            return Reply(500)  # so the request that is lost leaves nothing in the cache
        return read(ask)

    lab.model.script, worker = script, lab.start_ready_worker()
    run = start(lab, agent, model=CLAUDE)
    hold.wait()
    worker.kill()
    hold.release()
    lab.start_worker()
    ended = lab.wait(run)
    assert (attempts(ended.tasks[0]), lab.marks("page")) == (["interrupted", "succeeded"], numbers(29))
    assert text(lab.model.asks[14]) == text(lab.model.asks[15])
    print(f"{ended.usage.cached_tokens:,} of {ended.usage.input_tokens:,} input tokens came from the cache")
    assert ended.usage.cached_tokens / ended.usage.input_tokens > 0.9


@pytest.mark.slow
@each_protocol
def test_the_cached_share_is_shown_and_a_retry_sends_the_same_bytes(lab, model):
    read = reading(4, words=5000)
    lab.model.script = lambda ask: Reply(500) if len(lab.model.asks) == 4 else read(ask)
    run = lab.wait(start(lab, model=model))
    assert text(lab.model.asks[3]) == text(lab.model.asks[4])
    usage = lab.json("show", run.run_id)["usage"]
    assert usage["cached_tokens"] == sum(call.usage.cached_tokens for call in calls_of(lab, run.run_id))
    share = usage["cached_tokens"] / usage["input_tokens"]
    assert share > 0.5
    for command in ([run.run_id], [run.run_id, "a"]):
        assert f"({share:.0%} of input cached)" in lab.cli("show", *command).stdout
    [team] = lab.json("stats", "--team", run.team)["teams"]
    [agent] = lab.json("stats", "--team", run.team)["agents"]
    assert team["usage"] == agent["usage"] == usage
    assert not lab.do.verify(run.run_id).problems


def test_a_turn_of_many_calls_stays_within_reach_of_the_cache(lab):
    lab.model.script = lambda ask: [Call("page", number=n) for n in range(25)] if ask.turn < 3 else "done"
    *_, second, third = (
        call.usage for call in calls_of(lab, lab.wait(start(lab, model=CLAUDE)).run_id) if call.messages
    )
    assert third.cached_tokens == second.input_tokens


def test_nothing_is_cached_that_is_turned_off_or_would_never_be_read(lab):
    lab.model.script = reading(1)
    assert lab.wait(start(lab, "uncached_reader", model=CLAUDE)).output == "done"
    assert not any("cache_control" in text(ask) for ask in lab.model.asks)
    lab.model.script = lambda ask: "done"
    lab.run(lab.team("agents: [{name: a, instructions: Judge.}]"), "a post", model=CLAUDE)
    body = lab.model.asks[-1].body
    assert "cache_control" in json.dumps(body["system"])
    assert "cache_control" not in [*body] and "cache_control" not in json.dumps(body["messages"])


def test_a_stated_price_counts_a_write_to_the_cache_as_dearer(lab):
    lab.model.script = reading(2, words=5000)
    last = calls_of(lab, lab.wait(start(lab, model="anthropic:claude-priced")).run_id)[-1].usage
    assert last.cached_tokens > 2000
    assert last.usd == pytest.approx((last.cached_tokens + (last.input_tokens - last.cached_tokens) * 5) / 1e6)
