"""A budget or a limit does not spoil an answer that it can pay for."""

import pytest
from lab import MODELS, Hold, attempts, open_lab, until

from retinue.testing import Reply

FILES = {
    "retinue.yaml": "models:\n"
    + "".join(f"  {name}-metered: {{tokens_per_minute: 30000}}\n" for name in MODELS.values()),
    "workflows/lengths.py": """
        from activities import lengths

        from retinue import Run, team

        @team
        async def alone(run: Run, agent: str, input: str):
            return await run.call(getattr(lengths, agent), input)
    """,
    "activities/lengths.py": """
        from pydantic_ai import Agent
        from pydantic_ai.capabilities import ProcessEventStream

        from retinue import subagent

        async def watch(ctx, events):
            async for _ in events:
                pass

        streamer = subagent(Agent(name="streamer", capabilities=[ProcessEventStream(watch)]))
        brief = subagent(Agent(name="brief", model_settings={"max_tokens": 500}), max_retries=0)
        thinking = {"anthropic_thinking": {"type": "enabled", "budget_tokens": 10_000}}
        thinker = subagent(Agent(name="thinker", model_settings=thinking))
        ponderer = subagent(Agent(name="ponderer", model_settings={"thinking": "medium"}))
    """,
}
ONE = "agents: [{name: a, backoff: {initial: 10ms}}]"
WIDE = ONE + "\nsteps: [{id: a, agent: a, for_each: '${{ input }}'}]"
each_protocol = pytest.mark.parametrize("model", MODELS.values())


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker()
        yield lab


def words(tokens):
    return "and " * tokens + "so on"


def limit(ask):
    return ask.body.get("max_tokens") or ask.body.get("max_completion_tokens") or ask.body.get("max_output_tokens")


def refusal(message, status=400):
    return Reply(status, {"error": {"message": message, "type": "invalid_request_error"}})


@each_protocol
def test_a_large_budget_changes_nothing_in_a_request(lab, model):
    lab.model.script, team = lambda ask: "ok", lab.team(ONE)
    for budget in (None, 1_000_000):
        assert lab.run(team, "go", model=model, budget=budget).output == "ok"
    without, under = lab.model.asks
    assert without.body == under.body


@each_protocol
@pytest.mark.parametrize("streamed", [False, True])
def test_a_long_answer_is_paid_for_once(lab, model, streamed):
    lab.model.script = lambda ask: words(20_000)
    team, input = ("alone", {"agent": "streamer", "input": "go"}) if streamed else (lab.team(ONE), "go")
    run = lab.run(team, input, model=model, budget=30_000)
    assert run.output == words(20_000)
    assert run.usage.total_tokens == lab.model.tokens < 22_000


@each_protocol
def test_a_limit_by_the_minute_caps_no_answer(lab, model):
    lab.model.script = lambda ask: words(10_000)
    assert lab.run(lab.team(ONE), "go", model=f"{model}-metered").output == words(10_000)
    assert len(lab.model.asks) == 1


@pytest.mark.parametrize(
    ("model", "ignored"), [*((model, set()) for model in MODELS.values()), (MODELS["chat"], {"max_completion_tokens"})]
)
def test_the_ceiling_holds_against_an_answer_that_it_cannot_pay_for(lab, model, ignored):
    lab.model.script, lab.model.ignored = lambda ask: words(20_000), ignored
    run = lab.start(lab.team(ONE), "go", model=model, budget=8000)
    lab.until_status(run, "paused")
    assert 5000 < lab.do.show(run).usage.total_tokens == lab.model.tokens <= 8000
    lab.do.resume(run, budget=40_000)
    assert (lab.wait(run).output, len(lab.model.asks)) == (words(20_000), 2)


def test_an_agents_own_limit_holds_where_the_newer_field_is_ignored(lab):
    lab.model.script, lab.model.ignored = lambda ask: words(20_000), {"max_completion_tokens"}
    run = lab.run("alone", {"agent": "brief", "input": "go"}, budget=8000)
    assert (run.status, run.usage.output_tokens) == ("failed", 500)


@pytest.mark.parametrize("agent", ["thinker", "ponderer"])
def test_a_run_pauses_rather_than_cut_into_a_thinking_budget(lab, agent):
    lab.model.script = lambda ask: "ok"
    run = lab.start("alone", {"agent": agent, "input": "go"}, model="anthropic:claude-sonnet-4-5", budget=9000)
    lab.until_status(run, "paused")
    lab.do.resume(run, budget=15_000)
    assert lab.wait(run).output == "ok"
    [ask] = lab.model.asks
    assert ask.body["thinking"]["budget_tokens"] == 10_000 < limit(ask) < 15_000


def test_a_server_that_refuses_the_older_field_gets_the_newer_from_then_on(lab):
    lab.model.script = lambda ask: "ok"
    for _ in range(2):
        assert attempts(lab.run(lab.team(ONE), "go", model="openai-chat:gpt-5", budget=9000).tasks[0]) == ["succeeded"]
    assert ["max_completion_tokens" in ask.body for ask in lab.model.asks] == [False, True, True]


@pytest.mark.parametrize(
    ("model", "message", "refused"),
    [
        ("openai-chat:terse", "max_tokens is too large. This model supports at most 24000 completion tokens.", 1),
        ("anthropic:terse", "max_tokens: 59000 > 24000, which is the maximum allowed number of output tokens", 1),
        ("openai-responses:terse-2024-08-06", "Invalid 'max_output_tokens': integer above maximum value.", 2),
    ],
)
def test_a_limit_above_the_models_own_is_lowered_until_it_is_taken(lab, model, message, refused):
    def script(ask):
        return refusal(message.replace("59000", str(limit(ask)))) if limit(ask) > 24_000 else words(10_000)

    lab.model.script = script
    for _ in range(2):
        run = lab.run(lab.team(ONE), "go", model=model, budget=60_000)
        assert (run.output, attempts(run.tasks[0])) == (words(10_000), ["succeeded"])
    first, second = map(limit, lab.model.asks[refused:])
    assert first == second and (first == 24_000 or "24000" not in message)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Request too large for this model on tokens per min (TPM): Limit 30000."),
        (413, "Request too large for model on tokens per minute (TPM): Limit 30000."),
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 30000."),
    ],
)
def test_a_limit_that_the_account_has_no_room_for_is_lowered(lab, status, message):
    lab.model.script = lambda ask: refusal(message, status) if limit(ask) > 29_000 else "ok"
    run = lab.run(lab.team(ONE), "go", model=f"openai-chat:poor-{status}", budget=60_000)
    assert (run.output, attempts(run.tasks[0]), len(lab.model.asks)) == ("ok", ["succeeded"], 3)


@pytest.mark.parametrize("status", [402, 429])
def test_a_refusal_that_passes_shortens_no_later_answer(lab, status):
    refused = refusal("Try again later, or with fewer max_tokens.", status)
    lab.model.script = lambda ask: refused if len(lab.model.asks) == 1 else "ok"
    for _ in range(2):
        assert lab.run(lab.team(ONE), "go", model=f"openai-chat:passing-{status}", budget=60_000).output == "ok"
    assert limit(lab.model.asks[-1]) > 55_000


def test_a_limit_that_the_context_has_no_room_for_is_left_out(lab):
    no_room = refusal("This model's maximum context length is 8192 tokens. However, you requested 60000 tokens.")
    lab.model.script = lambda ask: no_room if limit(ask) else "ok"
    assert (lab.run(lab.team(ONE), "go", budget=60_000).output, len(lab.model.asks)) == ("ok", 2)


def test_tasks_share_a_budget_and_an_answer_that_outgrows_its_share_gets_the_rest(lab):
    hold = Hold()

    def script(ask):
        if len(lab.model.asks) == 1:
            hold()
            return "first"
        return words(20_000) if ask.prompt == lab.model.asks[1].prompt else "short"

    lab.model.script = script
    run = lab.start(lab.team(WIDE), ["a", "b", "c"], budget=150_000)
    until(lambda: len(lab.model.asks) >= 2)  # beside the first, which holds 128,000 tokens
    hold.release()
    assert sorted(lab.wait(run).output) == [words(20_000), "first", "short"]
    share, again = (limit(ask) for ask in lab.model.asks if ask.prompt == lab.model.asks[1].prompt)
    assert (limit(lab.model.asks[0]), 16_384 <= share < 20_000) == (None, True)
    assert again is None or again > 100_000


def test_a_lost_call_does_not_use_up_the_budget(lab):
    lab.model.script = lambda ask: Reply(body=b"{") if len(lab.model.asks) == 1 else "ok"
    run = lab.run(lab.team(ONE), "go", budget=20_000)
    assert run.output == "ok"
    assert 4000 < limit(lab.model.asks[0]) - limit(lab.model.asks[1]) < 6000
