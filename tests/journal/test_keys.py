"""Keys, by which users say which act a call is."""

import json
import sys
import uuid

import pytest

from retinue import RetinueError, tool
from retinue.testing import Call


def posting(lab, tool, more=""):
    return lab.team(f'steps: [{{id: post, tool: {tool}, for_each: "${{{{ input }}}}"}}]\n{more}')


def posted(lab):
    return [(act["no"], act["total"]) for act in map(json.loads, lab.marks("books"))]


@pytest.fixture
def no():
    """The tests share a database, in which a project's keys hold."""
    return uuid.uuid4().hex[:6].translate(str.maketrans("0123456789", "GHIJKLMNOP"))


@pytest.mark.parametrize(
    "tool, more",
    [
        ("post_by_number", ""),
        ("post", "effect_keys: {post: '${{ args.no }}'}"),
        ("post", "effect_keys: {p*: '${{ input.no }}'}"),
    ],
)
def test_a_key_leaves_no_doubt(lab, tool, more):
    team = posting(lab, tool, more)
    run = lab.run(team, [{"no": "A", "total": 1}]).run_id
    fork = lab.wait(lab.do.fork(run, [{"no": "NEW"}, {"no": "A", "total": 2}]))
    assert (fork.output, posted(lab)) == (["NEW#2", "A#1"], [("A", 1), ("NEW", 1)])
    assert lab.do.task(fork.run_id, "post.1").calls[0].replayed.arguments == {"no": "A", "total": 1}
    [finding] = lab.do.explain(fork.run_id).findings
    assert (finding.task_key, "other arguments" in finding.message) == ("post.1", True)
    assert lab.run(team, [{"no": "A"}]).output == ["A#3"]  # an unrelated run


def test_calls_with_one_key_at_once_are_one_act(lab):
    lab.model.script = lambda ask: (
        [Call("post_by_number", no="A", total=n) for n in (1, 2)] if ask.turn == 1 else ask.news[1]
    )
    team = 'agents: [{name: a, tools: [post_by_number]}]\nsteps: [{id: s, agent: a, for_each: "${{ input }}"}]'
    assert (lab.run(lab.team(team), list("xyz")).output, len(posted(lab))) == (["A#1"] * 3, 1)


def test_a_key_that_is_added_later_does_not_hide_earlier_acts(lab):
    team = posting(lab, "post")
    run = lab.run(team, [{"no": "A", "total": 1}]).run_id
    lab.team((lab.project / f"workflows/{team}.yaml").read_text() + "effect_keys: {post: '${{ args.no }}'}", team)
    assert lab.reviews(lab.do.fork(run, [{"no": "A", "total": 2}], latest=True))[0].earlier[0].result == "A#1"


def test_a_command_has_a_key(lab):
    program = json.dumps([sys.executable, "-c", "import os; print(os.environ['RETINUE_IDEMPOTENCY_KEY'], os.getpid())"])
    team = f"agents: [{{name: payer, command: {program}}}]\nsteps: [{{id: s, agent: payer}}]\n"
    run = lab.run(lab.team(team + "effect_keys: {payer: '${{ input.no }}'}"), {"no": 1, "total": 1})
    assert lab.wait(lab.do.fork(run.run_id, {"no": "1", "total": 2})).output == run.output
    assert lab.wait(lab.do.fork(run.run_id, {"no": 2})).output.split()[0] != run.output.split()[0]


def test_a_key_of_the_project_holds_across_runs(lab, no):
    lab.run(posting(lab, "post_for_good"), [{"no": no}])
    tomorrow = lab.run(posting(lab, "post_for_good"), [{"no": no * 2}, {"no": no, "total": 2}])
    assert (tomorrow.output, len(posted(lab))) == ([f"{no * 2}#2", f"{no}#1"], 2)


@pytest.mark.parametrize("erase", ["archive", "forget"])
def test_an_erased_run_leaves_a_mark_that_makes_an_equal_call_ask(lab, no, erase, tmp_path):
    team = posting(lab, "post_for_good")
    run = lab.run(team, [{"no": no}]).run_id
    lab.history(run)
    lab.cli(erase, run, *(("--to", tmp_path) if erase == "archive" else ("--yes",)))
    [mark] = lab.sql("SELECT e::text, arguments, result FROM retinue.effects e WHERE run_id = $1", run)
    assert (no in mark[0], mark["arguments"], mark["result"]) == (False, None, None)
    later = lab.start(team, [{"no": no}])
    [review] = lab.reviews(later)
    assert ("archived or forgotten" in review.question, review.earlier[0].state) == (True, "erased")
    lab.do.decide(review.review_id, "happened", output="long ago")
    assert [lab.wait(later).output, lab.run(team, [{"no": no}]).output, len(posted(lab))] == [
        ["long ago"],
        ["long ago"],
        1,
    ]


def test_a_key_that_cannot_be_made_stops_the_call(lab):
    run = lab.run(posting(lab, "post", "effect_keys: {post: '${{ args.number }}'}"), [{"no": "A"}])
    assert ("its key could not be made" in run.error, "number" in run.error, posted(lab)) == (True, True, [])


@pytest.mark.parametrize(
    "keys, message",
    [
        ("{post: no}", "a key with no expression"),
        ("{post: '${{ item.no }}'}", "item"),
        ("{post: {key: '${{ args.no }}', scope: all}}", "'run' or 'project'"),
    ],
)
def test_a_mistake_in_a_teams_keys_is_refused(lab, keys, message):
    team = posting(lab, "post", f"effect_keys: {keys}")
    with pytest.raises(RetinueError, match=message):
        lab.start(team, [])
    (lab.project / f"workflows/{team}.yaml").unlink()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"key": "no"}, "as a function"),
        ({"scope": "project"}, "as a function"),
        ({"key": lambda no: no, "scope": "all"}, "run or project"),
        ({"key": lambda no: no, "effect": "read"}, "for a `once` tool"),
        ({"key": lambda no, totl: no}, "Did you mean 'total'"),
    ],
)
def test_a_mistake_in_a_tools_key_is_refused(options, message):
    def post(no: str, total: int):
        pass

    with pytest.raises(RetinueError, match=message):
        tool(**options)(post)
