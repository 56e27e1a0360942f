"""After a change to Python code, `--latest` runs what has changed, and asks before it repeats an effect."""

import pytest
from tasks.reruns import decide, dry_run, redone

from retinue.testing import Call

CODE = """
from activities.marks import note
from retinue import Task, subagent, tool

RATE = %(rate)s

def helper():
    return %(rate)s

@tool(effect="read")
def figure() -> int:
    return RATE

@tool(effect="read")
def broken() -> int:
    return 100 // (RATE - 1)

@tool(effect="read", approval=%(approval)s)
def secret() -> str:
    return "told"

@tool(effect="read")
def outer() -> str:
    return secret()

@tool(effect="read")
def untouched() -> str:  # %(rate)s
    note("untouched")
    return "same"

@subagent(timeout=%(rate)s * 60)
def computes() -> int:
    return helper()

@subagent
def catches() -> int:
    try:
        return broken()
    except ZeroDivisionError:
        return 0

@subagent(max_retries=0)
def fails_at_first() -> list:
    found = [untouched(), figure()]
    assert note("tries") > 2
    return found

@subagent(timeout=%(rate)s * 60)
async def boss(task: Task) -> int:
    return await task.delegate(computes, None)
"""
USES_CODE = """
agents: [computes, catches, fails_at_first, boss, {name: asks, tools: [figure]}]
steps:
  - {id: step, tool: figure, input: {}}
  - {id: kept, tool: untouched, input: {}}
  - {id: nested, tool: outer, input: {}}
  - {id: asks, agent: asks, prompt: go}
  - {id: computes, agent: computes, input: null}
  - {id: catches, agent: catches, input: null}
  - {id: boss, agent: boss, input: null}
  - {id: inherits, agent: fails_at_first, input: null, on_failure: continue}
"""


def test_changed_code_is_run_and_the_rest_is_reused(new_lab):
    lab = new_lab(files={"activities/edited.py": CODE % {"rate": 1, "approval": False}})
    lab.model.script = lambda ask: Call("figure") if ask.turn == 1 else ask.news[0]
    worker = lab.start_ready_worker()
    run = lab.run(lab.team(USES_CODE)).run_id
    worker.kill()
    (lab.project / "activities/edited.py").write_text(CODE % {"rate": 101, "approval": True})
    lab.start_ready_worker()

    assert redone(lab.wait(lab.do.rerun(run))) == {"inherits"}  # and the copies remember the old code
    changed = "the code of tool figure has changed"
    assert dry_run(lab, run)["reasons"]["step"] == f"without --latest it does not count that {changed}"
    assert dry_run(lab, run, "--latest")["reasons"] == {
        "step": changed,
        "kept": "it succeeded with the same definition and input",
        "nested": "the need for approval of tool secret has changed",
        "asks": changed,
        "computes": "the code that it runs has changed",
        "catches": "the code of tool broken has changed",
        "boss": "for its child boss/computes.0, the code that it runs has changed",
        "boss/computes.0": "it runs if it is reached, since the code that it runs has changed",
        "inherits": "it failed",
    }

    lab.model.asks.clear()
    assert decide(lab, lab.do.rerun(run, latest=True)).tool == "secret"
    lab.wait(run)
    outputs = {key: lab.do.task(run, key).output for key in ("step", "asks", "computes", "catches", "boss", "inherits")}
    assert outputs == {
        "step": 101,
        "asks": "101",
        "computes": 101,
        "catches": 1,
        "boss": 101,
        "inherits": ["same", 101],
    }
    assert ([ask.turn for ask in lab.model.asks], len(lab.marks("untouched"))) == ([2], 2)
    assert redone(lab.wait(lab.do.rerun(run, latest=True))) == set()

    assert "nested" in redone(lab.wait(lab.do.rerun(run, refresh=True)))  # which keeps the approval of `secret`
    assert lab.do.verify(run).ok


EFFECTS = """
from activities.marks import is_set, note
from retinue import subagent, tool

@tool
def price(item: str) -> int:
    "Version %(rate)s."
    note("price", item)
    return %(rate)s

@tool(key=lambda no: no)
def book(no: str) -> int:
    note("book", no)
    return %(rate)s

@tool
def described() -> str:
    "Version %(rate)s."
    return "call " + str(note("described"))

@tool(effect="%(effect)s")
def count() -> int:
    return note("count")

@subagent(max_retries=0)
def prices_then_fails() -> int:
    found = price("late")
    assert is_set("fixed")
    return found
"""
HAS_EFFECTS = """
agents: [prices_then_fails, {name: told, tools: [described]}]
steps:
  - {id: again, tool: price, input: {item: again}}
  - {id: stands, tool: price, input: {item: stands}}
  - {id: keyed, tool: book, input: {"no": A}}
  - {id: told, agent: told, prompt: go}
  - {id: count, tool: count, input: {}}
  - {id: late, agent: prices_then_fails, input: null, on_failure: continue}
"""


@pytest.mark.slow
def test_a_once_tool_with_new_code_is_neither_reused_nor_run_again_unasked(new_lab):
    lab = new_lab(files={"activities/edited.py": EFFECTS % {"rate": 1, "effect": "once"}})
    lab.model.script = lambda ask: Call("described") if ask.turn == 1 else ask.news[0]
    worker = lab.start_ready_worker()
    run = lab.run(lab.team(HAS_EFFECTS)).run_id
    worker.kill()
    (lab.project / "activities/edited.py").write_text(EFFECTS % {"rate": 20, "effect": "read"})
    lab.start_ready_worker()
    lab.mark("fixed")
    assert (redone(lab.wait(lab.do.rerun(run))), lab.do.task(run, "late").output) == ({"late"}, 1)
    reasons = dry_run(lab, run, "--latest")["reasons"]
    assert reasons["late"] == "the result of price came from older code"
    assert reasons["told"] == "the description of tool described has changed"

    for review in lab.reviews(lab.do.rerun(run, latest=True), 3):
        assert review.question == "price has already run, but the code of tool price has changed. Run it again?"
        lab.do.decide(review.review_id, "happened" if review.task_key == "stands" else "approve")
    outputs = {task.key: lab.do.task(run, task.key).output for task in lab.wait(run).tasks}
    assert outputs == {"again": 20, "stands": 1, "keyed": 1, "told": "call 1", "count": 1, "late": 20}
    assert (sorted(lab.marks("price")), lab.marks("book")) == (["again", "again", "late", "late", "stands"], ["A"])
    assert redone(lab.wait(lab.do.rerun(run, latest=True))) == set()
    assert redone(lab.wait(lab.do.rerun(run, refresh=True))) == {"count"}  # which is now declared as `read`
    assert lab.do.verify(run).ok
    for config in ("mask: {before_model: true}", f"models: {{openai-chat:scripted: {{base_url: '{lab.model.url}'}}}}"):
        (lab.project / "retinue.yaml").write_text(config)
        assert dry_run(lab, run, "--latest")["to_run"] == ["told"]
