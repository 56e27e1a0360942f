"""A conversation that outgrows its model's context."""

import pytest
from agents.reading import (
    CLAUDE,
    DECLARED,
    FILES,
    calls_of,
    each_protocol,
    is_compaction,
    last_page,
    numbers,
    reading,
    start,
    text,
)
from lab import Hold, attempts, open_lab, until

from retinue.testing import Call, Reply, Say

OWN_AGENTS = ("reader", "streaming_reader")


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker()
        yield lab


def compactions(lab, run):
    return [call for call in calls_of(lab, run) if call.compacted_turns]


@each_protocol
@pytest.mark.parametrize("agent", ["declared", *(pytest.param(name, marks=pytest.mark.slow) for name in OWN_AGENTS)])
def test_a_full_context_is_compacted_and_the_record_keeps_every_turn(lab, model, agent):
    lab.model.script, lab.model.context_tokens = reading(12, words=800), 4000
    run = lab.wait(start(lab, agent, model=model))
    assert (run.output, attempts(run.tasks[0]), lab.marks("page")) == ("done", ["succeeded"], numbers(12))
    assert run.usage.total_tokens == lab.model.tokens
    assert all("Book " in text(ask) for ask in lab.model.asks)
    calls = calls_of(lab, run.run_id)
    assert [str(call.result["number"]) for call in calls if call.kind == "tool"] == numbers(12)
    summaries = compactions(lab, run.run_id)
    assert len(summaries) >= 2
    for call in summaries:
        assert call.messages[-1].content == f"I have read up to page {call.compacted_turns}. "
    assert not lab.do.verify(run.run_id).problems


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["declared", "reader"])
def test_300_turns_finish_in_a_context_that_holds_30_across_a_kill(new_lab, agent):
    lab, hold, read = new_lab(files=FILES), Hold(), reading(299, words=1000)
    lab.model.script, worker = reading(29, words=1000), lab.start_ready_worker()
    thirty = calls_of(lab, lab.wait(start(lab, agent, model=CLAUDE)).run_id)[-1].usage.input_tokens

    def script(ask):
        if last_page(ask) >= 150 and not is_compaction(ask):
            hold()
        return read(ask)

    lab.reset()
    lab.model.script, lab.model.context_tokens = script, thirty
    run = start(lab, agent, model=CLAUDE)
    until(hold.reached.is_set, timeout=200)
    worker.kill()
    hold.release()
    lab.start_worker()
    ended = lab.wait(run, timeout=200)
    assert (ended.output, lab.marks("page")) == ("done", numbers(299))
    assert attempts(ended.tasks[0]) == ["interrupted", "succeeded"]
    summaries, share = len(compactions(lab, run)), ended.usage.cached_tokens / ended.usage.input_tokens
    print(f"{summaries} compactions in a context of {thirty:,} tokens, and {share:.0%} of the input from the cache")
    assert 10 <= summaries == sum(map(is_compaction, lab.model.asks)) <= 15


def test_a_context_of_known_size_is_compacted_before_it_is_refused(lab):
    lab.model.script, lab.model.context_tokens = reading(12, words=600), 6000
    run = lab.wait(start(lab, model="anthropic:claude-stated"))
    assert (run.output, lab.events(run.run_id, "model_call_failed")) == ("done", [])
    assert compactions(lab, run.run_id)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["declared", "reader"])
def test_a_retry_a_wait_and_a_rerun_use_the_recorded_summary(lab, agent):
    read, failed = reading(9, words=800), []

    def script(ask):
        if not is_compaction(ask) and "I have read" in text(ask) and not failed:
            failed.append(len(lab.model.asks))
            return Reply(500)
        if last_page(ask) < 9 or is_compaction(ask):
            return read(ask)
        return Call("pay", amount=1) if "paid 1" not in text(ask) else "done" if "fixed" in failed else Reply(404)

    lab.model.script, lab.model.context_tokens = script, 6000
    run = start(lab, agent)
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    assert lab.wait(run).status == "failed"
    assert text(lab.model.asks[failed[0] - 1]) == text(lab.model.asks[failed[0]])
    assert sum(map(is_compaction, lab.model.asks)) == len(compactions(lab, run)) == 1
    refused, asked = lab.model.asks[-1], len(lab.model.asks)
    failed.append("fixed")
    lab.do.rerun(run)
    assert (lab.wait(run).output, lab.model.asks[asked:]) == ("done", [refused])


def test_a_summary_of_turns_that_are_made_anew_is_made_anew(lab):
    def script(ask):
        if is_compaction(ask):
            return Say("I was wrong.")
        return "not a number " * 500 if not lab.events(run, "task_retrying") else 7 if ask.turn == 3 else "no"

    lab.model.script, lab.model.context_tokens = script, 3000
    run = start(lab, more=", output: {type: integer}")
    assert lab.wait(run).output == 7
    assert compactions(lab, run)
    assert "I was wrong" not in text(lab.model.asks[-1])


def test_a_reviewers_feedback_outlasts_compaction(lab):
    read = reading(12, words=800)
    lab.model.script = lambda ask: read(ask) if is_compaction(ask) or "Read it all" in text(ask) else "too soon"
    lab.model.context_tokens = 6000
    run = start(lab, more=", review: always")
    lab.do.decide(lab.reviews(run)[0].review_id, "revise", reason="Read it all")
    assert lab.reviews(run)[0].proposal == "done"
    assert compactions(lab, run)


def test_one_turn_that_is_too_long_by_itself_is_cut_short(lab):
    def script(ask):
        if is_compaction(ask):
            return Say("I have read the start of each.")
        return "done" if "the start of each" in text(ask) else [Call("page", number=n, words=3000) for n in range(3)]

    lab.model.script, lab.model.context_tokens = script, 4000
    assert lab.wait(start(lab)).output == "done"
    assert lab.model.asks[-2].prompt.count("more characters did not fit") == 3


def test_an_input_that_is_too_long_by_itself_fails_at_once(lab):
    lab.model.script, lab.model.context_tokens = reading(1), 1000
    run = lab.run(lab.team(DECLARED % ""), "and " * 2000)
    assert (run.status, len(lab.model.asks)) == ("failed", 1)


def test_fallback_models_that_are_all_full_are_compacted_for(lab):
    lab.model.script, lab.model.context_tokens = reading(8, words=800), 6000
    run = lab.wait(start(lab, more=f", model: [{CLAUDE}, openai-chat:second]", model=None))
    assert (run.output, attempts(run.tasks[0])) == ("done", ["succeeded"])
    assert compactions(lab, run.run_id)


def test_an_agent_that_trims_its_own_history_loses_no_more_than_is_summarized(lab):
    lab.model.script, lab.model.context_tokens = reading(20, words=800), 6000
    run = lab.wait(start(lab, "trimming_reader"))
    assert (run.output, lab.marks("page")) == ("done", numbers(20))
    for call in compactions(lab, run.run_id):
        assert call.messages[-1].content == f"I have read up to page {call.compacted_turns}. "


def test_an_agent_with_a_compaction_of_its_own_is_left_to_that(lab):
    lab.model.script, lab.model.context_tokens = reading(8, words=800), 6000
    assert lab.wait(start(lab, "compacting_reader")).status == "failed"
    assert lab.marks("own_hook") and not any(map(is_compaction, lab.model.asks))


def test_why_goes_through_a_summary_and_show_prints_it(lab):
    answer = "The first was 70,007, the last 70,084, and all were 912,345."
    lab.model.script = reading(12, answer, "Page one said 70007. They add up to 912345.", words=800)
    lab.model.context_tokens = 6000
    run = lab.wait(start(lab)).run_id

    def trail(figure):
        found = lab.do.why(run, figure)
        return found.origin, [hop.description for hop in found.path if "summary" in hop.description], found.path[-1]

    origin, summaries, source = trail("70,007")
    assert (origin, len(summaries), source.name, source.arguments["number"]) == ("tool", 1, "page", 1)
    assert trail("70,084")[:2] == ("tool", [])
    origin, _, source = trail("912,345")
    first = compactions(lab, run)[0].compacted_turns
    assert origin == "model" and f"summary of the turns up to {first}," in source.description
    shown = lab.cli("show", run, "a").stdout
    assert f"compaction of {first} turns by" in shown and "They add up to" in shown


def test_a_summary_is_asked_for_with_the_agents_settings_but_not_its_limits(lab):
    lab.model.script, lab.model.context_tokens = reading(8, words=800), 6000
    assert lab.wait(start(lab, "private_reader")).output == "done"
    ask = next(filter(is_compaction, lab.model.asks))
    assert (ask.body["store"], ask.headers["x-a"]) == (False, "b")
    assert not {"stop", "max_completion_tokens", "tools"} & set(ask.body)


def test_a_summary_counts_against_the_budget(lab):
    lab.model.script, lab.model.context_tokens = reading(12, words=800), 4000
    run = start(lab, budget=14_000)
    lab.until_status(run, "paused")
    assert lab.do.show(run).usage.total_tokens == lab.model.tokens <= 14_000
    lab.do.resume(run, budget=100_000)
    ended = lab.wait(run)
    assert (ended.output, ended.usage.total_tokens, lab.marks("page")) == ("done", lab.model.tokens, numbers(12))
    assert all(call.usage.total_tokens for call in compactions(lab, run))


@pytest.mark.slow
def test_what_is_masked_before_the_model_is_masked_for_its_summary(new_lab):
    lab = new_lab(files=FILES | {"retinue.yaml": "mask: {before_model: true, fields: [figure]}"})
    lab.model.script, lab.model.context_tokens = reading(8, words=800), 4000
    lab.start_worker()
    assert lab.wait(start(lab)).output == "done"
    assert any(map(is_compaction, lab.model.asks))
    assert not any("70007" in text(ask) for ask in lab.model.asks)


@pytest.mark.slow
def test_a_hint_outlasts_the_compaction_of_its_turn(lab):
    hold, script = Hold(), reading(12, words=800)
    lab.model.script, lab.model.context_tokens = lambda ask: hold() or script(ask), 4000
    run = start(lab, "declared")
    hold.wait()
    lab.do.tell(run, lab.do.show(run).tasks[0].key, "Mind the footnotes.")
    hold.release()
    assert lab.wait(run).output == "done" and len(compactions(lab, run)) > 1
    assert {text(ask).count("Mind the footnotes.") for ask in lab.model.asks[1:] if not is_compaction(ask)} == {1}
