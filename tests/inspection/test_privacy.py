"""No question tells what is masked or forgotten. All of it with RETINUE_KEY set."""

import pytest
from lab import open_lab

from retinue import RetinueError
from retinue.client import Client
from retinue.testing import Answer, Call

TEAM = """
agents: [{name: clerk, tools: [echo, write_artifact]}]
steps: [{id: clerk, agent: clerk, input: "${{ input }}"}]
"""
ADDRESS = "someone@example.org"


@pytest.fixture(scope="module")
def lab(retinue_servers, tmp_path_factory):
    files = {"retinue.yaml": "mask: {fields: [salary]}", "workflows/hr.yaml": TEAM}
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=files, env={"RETINUE_KEY": "k" * 32}) as lab:
        lab.start_worker()
        calls = [Call("echo", value=ADDRESS, call_reason=ADDRESS), Call("write_artifact", name="a", content=ADDRESS)]
        lab.model.script = lambda ask: (
            calls if ask.turn == 1 else Answer(f"{ADDRESS} in Skarvik earns 91,234", ADDRESS, 0.1)
        )
        yield lab


@pytest.fixture
def run(lab):
    return lab.run("hr", {"mail": ADDRESS, "salary": 91234, "bonus": {"salary": 555}, "town": "Skarvik"}).run_id


def reveals(lab, run):
    return [event.payload["what"] for event in lab.events(run, "content_revealed")]


def answers(lab, run, other, **options):
    found = [
        lab.do.task(run, "clerk", **options), lab.do.why(run, "Skarvik", **options), lab.do.why(run, **options),
        lab.do.explain(run, **options), lab.do.diff(run, other, **options), *lab.do.tasks(run, **options),
    ]  # fmt: skip
    return [answer.model_dump_json() for answer in found]


def test_answers_are_masked_unless_revealed_on_the_record(lab, run):
    other = lab.run("hr", {"mail": "other@example.org"}).run_id
    assert all("[email]" in text and "example.org" not in text for text in answers(lab, run, other))
    assert reveals(lab, run) == []
    revealed = answers(lab, run, other, reveal=True)
    assert [ADDRESS in text for text in revealed] == [True, True, False, True, True, True]  # the third lists nothing
    assert reveals(lab, run) == ["task clerk", "why", "why", "explain", "diff", "tasks"]
    assert reveals(lab, other) == ["diff"]


@pytest.mark.parametrize(("right", "wrong"), [(ADDRESS, "nobody@example.org"), ("someone", "nobody"), ("555", "556")])
def test_a_right_guess_gets_the_same_answer_as_a_wrong_one(lab, run, right, wrong):
    assert lab.do.why(run, right).model_dump(exclude={"text"}) == lab.do.why(run, wrong).model_dump(exclude={"text"})
    assert lab.do.tasks(run, text=right) == [] and (right == "555" or lab.do.runs(text=right) == [])
    assert lab.do.why(run, right, reveal=True).origin == "input"
    assert [found.run_id for found in lab.do.runs(text=right, limit=1, reveal=True)] == [run]
    assert reveals(lab, run) == ["why", "search"]


def test_a_model_is_not_accused_where_its_source_may_be_masked(lab, run):
    why = lab.do.why(run, "91234")
    assert (why.origin, why.masked) == ("model", True)
    assert not any("no source" in found.message for found in lab.do.explain(run).findings)
    assert lab.do.why(run, "91234", reveal=True).origin == "input"


def test_without_the_key_there_are_counts_and_no_content(lab, run):
    client = Client(lab.project, environ=lab.env | {"RETINUE_KEY": ""})
    assert lab.call(client.stats()).tools[0].name == "echo"
    with pytest.raises(RetinueError, match="RETINUE_KEY"):
        lab.call(client.why(run, "Skarvik"))
    lab.call(client.close())


def test_a_forgotten_run_tells_nothing_though_its_fork_keeps_the_snapshots(lab, run):
    fork = lab.wait(lab.do.fork(run)).run_id
    lab.do.forget(run)
    shown = [*answers(lab, run, run), lab.do.show(run).model_dump_json()]
    assert not any("earns" in text or "[email]" in text for text in shown)
    assert "forgotten" in lab.do.why(run, "Skarvik").note and "forgotten" in lab.cli("show", run, "clerk").stdout
    assert lab.do.tasks(run, text="Skarvik") == []
    assert lab.do.diff(run, fork).same == 1
    assert lab.do.why(fork, "Skarvik").origin == "input"
