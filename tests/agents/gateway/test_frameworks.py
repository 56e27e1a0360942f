"""Real agents, unmodified, under `retinue wrap`."""

import pytest
from agents.gateway import frameworks
from agents.gateway.clerks import PROGRAMS, Clerk, Wrapped

from retinue.testing import Call

PROMPT = "Invoices A1 A2 A3."
ANSWER = "receipt-A1 receipt-A2 receipt-A3 came to 4817.25"
slow = pytest.mark.slow


def on(framework, name, *arguments):
    return [str(frameworks.installed(framework) / "bin/python"), str(PROGRAMS / f"{name}.py"), *arguments]


def agents_sdk(protocol):
    return on(frameworks.AGENTS_SDK, "with_agents_sdk", PROMPT, protocol)


def crew(*prompts):
    return on(frameworks.CREWAI, "with_crewai", *prompts)


def claude_code():
    return [frameworks.binary(frameworks.CLAUDE_CODE, "claude"), "--allowedTools", "Bash", "-p", PROMPT]


def codex():
    provider = '{name="retinue", base_url="$OPENAI_BASE_URL", env_key="OPENAI_API_KEY"}'.replace('"', '\\"')
    line = f'"$0" exec -c model_provider=retinue -c "model_providers.retinue={provider}" "$@"'
    options = ["--model", "gpt-5", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    return ["sh", "-c", line, frameworks.binary(frameworks.CODEX, "codex"), *options, PROMPT]


def pay_in_any_way(invoice, ask):
    """The command-line agents have a shell, and no tool of ours."""
    line = f": pay {invoice}; mkdir -p marks; echo {invoice} >> marks/paid; printf receipt-%s {invoice}"
    if "Bash" in ask.tools:
        return Call("Bash", command=line)
    return Call("exec_command", cmd=line) if "exec_command" in ask.tools else Call("pay", invoice=invoice)


@pytest.fixture
def lab(lab, tmp_path, monkeypatch):
    """The agents get a home of their own, and a proxy that refuses whatever they send to their makers."""
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CREWAI_DISABLE_TELEMETRY", "LITELLM_LOCAL_MODEL_COST_MAP")
    homes = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CREWAI_STORAGE_DIR")
    env = dict.fromkeys(off, "true") | dict.fromkeys(homes, str(tmp_path))
    proxy = {"HTTPS_PROXY": lab.model.url, "https_proxy": lab.model.url, "NO_PROXY": "127.0.0.1,localhost"}
    monkeypatch.setattr(lab, "env", lab.env | env | proxy)
    return lab


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(lambda: on(frameworks.LANGGRAPH, "with_langgraph", PROMPT), id="LangGraph"),
        pytest.param(lambda: agents_sdk("responses"), id="Agents SDK"),
        pytest.param(lambda: agents_sdk("chat_completions"), id="Agents SDK, chat", marks=slow),
        pytest.param(lambda: crew(PROMPT), id="CrewAI", marks=slow),
        pytest.param(claude_code, id="Claude Code", marks=slow),
        pytest.param(codex, id="Codex", marks=slow),
    ],
)
def test_a_kill_after_two_of_three_tools_repeats_nothing(lab, command):
    clerk = Clerk(lab, hold="A 3", call=pay_in_any_way)
    wrapped = Wrapped(lab, command()).start().kill_when(clerk.hold.reached.is_set)
    clerk.hold.release()
    assert lab.marks("paid") == ["A1", "A2"]
    assert wrapped.start().output().endswith(ANSWER)
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "A2", "A3"], ["A 3"])
    assert ("Warning" not in wrapped.stderr, lab.do.verify(wrapped.id).problems) == (True, [])
    assert lab.do.why(wrapped.id, "receipt-A3").origin == "tool"
    if "pay" in lab.model.asks[-1].tools:
        assert "pay" in lab.cli("why", wrapped.id, "4817.25").stdout
        assert lab.do.why(wrapped.id, "4817.25").origin == "tool"


@slow
def test_a_crew_that_is_killed_in_its_second_agents_tool_repeats_nothing(lab):
    clerk = Clerk(lab)
    lab.mark("hold-B2")
    wrapped = Wrapped(lab, crew("Invoices A1.", "Invoices B1 B2.", "Invoices C1."))
    wrapped.start().kill_when(lambda: "B2" in lab.marks("paid"))
    [review] = wrapped.start().reviews()
    assert (review.kind, review.proposal) == ("unknown_effect", {"invoice": "B2"})
    lab.do.decide(review.review_id, "happened", output="receipt-B2")
    assert {"receipt-B2", "receipt-C1"} <= set(wrapped.output().split())
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "B1", "B2", "C1"], [])


@slow
def test_an_approval_holds_claude_codes_shell_across_a_restart(lab):
    clerk = Clerk(lab, call=pay_in_any_way)
    wrapped = Wrapped(lab, claude_code(), "--approve", "Bash").start()
    [first] = wrapped.reviews()
    wrapped.kill_when(lambda: True).start()
    assert (wrapped.reviews()[0].review_id, lab.marks("paid")) == (first.review_id, [])
    lab.do.decide(first.review_id, "approve")
    lab.do.decide(wrapped.reviews()[0].review_id, "reject", reason="Not this one.")
    lab.do.decide(wrapped.reviews()[0].review_id, "approve")
    assert wrapped.output() == "receipt-A1 rejected receipt-A3 came to 4817.25"
    assert (lab.marks("paid"), clerk.repeated()) == (["A1", "A3"], [])
