"""Sub-teams, groups and loops at work."""

import pytest
from lab import Hold, by_key, open_lab, statuses, until
from listening import Listener, held_at
from temporalio.worker import Replayer

from retinue import Plugin
from retinue.testing import Call

PIPELINE = """
    concurrency: %d
    steps:
      - {id: rate, agent: same, input: "${{ input.rate }}"}
      - id: each
        for_each: ${{ input.names }}
        key: ${{ item }}
        on_failure: %s
        steps:
          - {id: first, agent: work}
          - {id: second, agent: same, input: "${{ steps.first }} ${{ steps.rate }}"}
          - {id: third, tool: lookup, input: {key: "${{ steps.second }}"}}
"""
LOOP = """
    steps:
      - id: polish
        repeat: {max: 3, until: "${{ steps.critic.ok }}", on_max: %s}
        steps:
          - {id: draft, agent: same, input: "${{ last.critic.notes if last else 'Begin.' }}"}
          - {id: critic, agent: same, input: {ok: "${{ round == input }}", notes: "${{ steps.draft }} ${{ round }}"}}
        output: ["${{ steps.critic.notes }}", "${{ last.draft }}"]
    output: ["${{ steps.polish }}", "${{ tasks.polish.rounds }}", "${{ tasks.polish.exhausted }}"]
"""
FILES = {
    "workflows/shout.yaml": """
        description: Shouts a name.
        input: {type: object, required: [name], properties: {name: {type: string}}}
        agents: [{name: crier, instructions: cry}]
        steps:
          - {id: loud, agent: work, input: "${{ input.name }}"}
          - {id: cry, agent: crier, prompt: "${{ steps.loud }}!"}
    """,
    "workflows/countdown.yaml": """
        steps: [{id: down, team: countdown, when: "${{ input > 0 }}", input: "${{ input - 1 }}"}]
        output: ${{ [input] + (steps.down or []) }}
    """,
    "activities/foreman.py": """
        from retinue import Task, subagent

        @subagent
        async def foreman(task: Task, name: str) -> str:
            return await task.delegate("shout", {"name": name})
    """,
    "workflows/composed.py": """
        import asyncio
        from datetime import date

        from activities.subagents import same, work
        from retinue import Run, TaskFailed, team

        @team
        async def dated(run: Run, name: str) -> date:
            return date(2030, 1, len(await run.call(work, name)))

        @team
        async def outer(run: Run, names: list[str]):
            days = await run.map(dated, names, on_failure="continue", concurrency=1)
            try:
                await run.call("shout", {"name": 5})
            except TaskFailed as error:
                refused = error.error_type
            return [[day and day.day for day in days], await run.call("shout", {"name": "x"}), refused]

        @team
        async def racing(run: Run):
            asyncio.create_task(run.map(work, ["slow-loser", "never"], concurrency=1))
            return await run.call(same, "won")

        @team
        async def chosen(run: Run, name: str):
            return await run.call(name, 1)

        @team(teams=["countdown"])
        async def listed(run: Run, name: str):
            return await run.call(name, 1)
    """,
}


@pytest.fixture(scope="module")
def shared_lab(retinue_servers, tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=FILES) as lab:
        lab.start_ready_worker(constants={"SHARD_SIZE": 40})
        yield lab


@pytest.fixture(autouse=True)
def echoing(lab):
    lab.model.script = lambda ask: ask.prompt


def names(*given):
    return {"rate": 7, "names": list(given)}


def ran(run):
    return [task.key for task in run.tasks if not task.reused]


def replay(lab, workflow_id):
    lab.call(Replayer(workflows=[], plugins=[Plugin(lab.project)]).replay_workflow(lab.history(workflow_id)))


def test_each_item_goes_at_its_own_pace(lab):
    run = lab.start(lab.team(PIPELINE % (2, "continue")), names("slow", "bad", "a"))
    lab.until_status(run, "succeeded", "each.a")
    assert {key: status for key, status in statuses(lab.do.show(run)).items() if "each.a" not in key} == {
        "rate": "succeeded",
        "each.slow": "running",
        "each.slow/first": "running",
        "each.bad": "failed",
        "each.bad/first": "failed",
    }
    lab.mark("slow")
    assert lab.wait(run).output == ["value of SLOW 7", None, "value of A 7"]
    assert lab.do.explain(run).cause.task_key == "each.bad/first"
    replay(lab, run)
    verified = lab.do.verify(run)
    assert (verified.ok, verified.uncovered) == (True, [])


def test_an_item_ends_before_the_next_starts_and_a_failure_skips_the_rest(lab):
    run = lab.run(lab.team(PIPELINE % (1, "fail")), names("a", "bad", "c"))
    assert [event.task_key for event in lab.events(run.run_id, "subagent_received")] == [
        "rate", "each.a/first", "each.a/second", "each.a/third", "each.bad/first",
    ]  # fmt: skip
    assert (statuses(run)["each.c"], lab.open_rows(run.run_id)) == ("skipped", [])
    assert run.error.startswith("task each.bad failed: task each.bad/first failed: ")
    assert lab.do.explain(run.run_id).cause.task_key == "each.bad/first"
    lab.mark("fixed")
    again = lab.wait(lab.do.rerun(run.run_id))
    assert {key.partition("/")[0] for key in ran(again)} == {"each.bad", "each.c"}


def test_a_fork_that_changes_one_item_runs_only_its_pipeline(lab):
    run = lab.run(lab.team(PIPELINE % (8, "fail")), names("a", "b", "c")).run_id
    forecast = lab.do.forecast(run, names("a", "x", "c"))
    assert (forecast.to_run, len(forecast.reused)) == (["each.x/first"], 7)
    fork = lab.wait(lab.do.fork(run, names("a", "x", "c")))
    assert ran(fork) == ["each.x", "each.x/first", "each.x/second", "each.x/third"]
    assert (lab.do.diff(run, fork.run_id).same, lab.do.verify(fork.run_id).ok) == (9, True)

    other_rate = lab.wait(lab.do.fork(run, names("a") | {"rate": 8}))
    assert ran(other_rate) == ["rate", "each.a", "each.a/second", "each.a/third"]
    replaced = lab.wait(lab.do.fork(run, outputs={"each.a": "given", "each.b/second": "other"}))
    assert replaced.output == ["given", "value of other", "value of C 7"]
    lab.do.fail(run, "each.c")
    assert ran(lab.wait(lab.do.rerun(run))) == ["each.c", "each.c/first", "each.c/second", "each.c/third"]


def test_why_follows_a_value_out_of_groups_and_teams(lab):
    team = lab.team("""
        steps:
          - {id: rate, tool: lookup, input: {key: rate}}
          - id: each
            for_each: ${{ input }}
            steps: [{id: said, team: shout, input: {name: "${{ item }} ${{ steps.rate }}"}}]
    """)
    run = lab.run(team, ["4817", "5200"]).run_id
    found = lab.do.why(run, "5200")
    assert found.origin == "input"
    assert list(dict.fromkeys(hop.task_key for hop in found.path)) == [
        "", "each.1", "each.1/said", "each.1/said/cry", "each.1/said/loud",
    ]  # fmt: skip
    assert (lab.do.why(run, "value of").origin, lab.do.why(run, "value of").path[-1].task_key) == ("tool", "rate")


def test_a_group_is_paused_and_cancelled_with_all_in_it(lab):
    run = lab.start(lab.team(PIPELINE % (8, "continue")), names("slow-a", "slow-b"))
    until(lambda: lab.marks("waiting-slow-a") and lab.marks("waiting-slow-b"))
    lab.do.cancel(run, "each.slow-a")
    lab.do.pause(run, "each.slow-b")
    lab.mark("slow-a")
    lab.mark("slow-b")
    lab.until_status(run, "paused", "each.slow-b/second")
    lab.do.resume(run, "each.slow-b")
    done = lab.wait(run)
    assert (done.output, statuses(done)["each.slow-a/first"]) == ([None, "value of SLOW-B 7"], "cancelled")


def test_a_loop_ends_when_its_condition_holds_or_says_that_it_did_not(lab):
    team = lab.team(LOOP % "continue")
    assert lab.run(team, 1).output == [["Begin. 1", None], 1, False]
    run = lab.run(team, 9)
    assert run.output == [["Begin. 1 2 3", "Begin. 1"], 3, True]
    assert list(by_key(run))[:4] == ["polish", "polish/draft.1", "polish/critic.1", "polish/draft.2"]
    assert "did not hold after 3 rounds" in by_key(run)["polish"].warning
    assert "polish ran out of rounds" in lab.do.explain(run.run_id).findings[0].message
    assert lab.do.why(run.run_id, "Begin.").path[-1].description == "written in the team's file"
    assert ran(lab.wait(lab.do.fork(run.run_id, 3))) == ["polish", "polish/critic.3"]
    failed = lab.run(lab.team(LOOP % "fail"), 9)
    assert (failed.status, by_key(failed)["polish"].error_type) == ("failed", "max_rounds")


def test_groups_nest_and_see_what_is_around_them(lab):
    team = lab.team("""
        steps:
          - {id: sign, agent: same, input: "!"}
          - id: rows
            for_each: [[a, b], []]
            repeat: {max: 2}
            steps:
              - id: cells
                for_each: ${{ item }}
                steps: [{id: cell, agent: same, input: "${{ item }}${{ index }}${{ round }}${{ steps.sign }}"}]
              - {id: never, when: "${{ round > 5 }}", steps: [{id: none, agent: same}]}
            output: ["${{ last.cells }}", "${{ steps.cells }}", "${{ steps.never }}", "${{ index }}"]
          - id: twice
            agent: same
            input: ${{ (last.twice or 1) * 2 }}
            repeat: {max: 9, until: "${{ steps.twice > 5 }}"}
        output: ["${{ steps.rows }}", "${{ steps.twice }}"]
    """)
    assert lab.run(team).output == [[[["a01!", "b11!"], ["a02!", "b12!"], None, 0], [[], [], None, 1]], 8]


def test_the_output_of_a_group_or_a_team_can_be_reviewed(lab):
    step = "{id: s, team: shout, for_each: [{name: a}, {name: b}], review: {when: \"${{ input.name == 'b' }}\"}}"
    run = lab.start(lab.team(f"steps: [{step}]"))
    [review] = lab.reviews(run)
    assert (review.task_key, review.proposal) == ("s.1/review", "B!")
    lab.do.decide(review.review_id, "approve", output="edited")
    assert lab.wait(run).output == ["A!", "edited"]


def test_the_stream_of_a_group_has_the_text_of_the_tasks_in_it(lab):
    hold = Hold()
    lab.model.script = lambda ask: held_at("and more", hold, f"{ask.prompt} is said and more")
    steps = "[{id: go, wait: go}, {id: s, team: shout, after: go, for_each: [{name: a}, {name: b}]}]"
    run = lab.start(lab.team(f"steps: {steps}"), stream=True)
    listener = Listener(lab, run, "s.1")
    lab.do.send(run, "go", None)
    until(lambda: listener.text().startswith("B! is"))
    hold.release()
    assert listener.finish().text() == "B! is said and more"
    assert {item.task_key for item in listener.items} == {"s.1", "s.1/loud", "s.1/cry"}


def test_python_teams_call_teams_of_both_kinds(lab):
    run = lab.run("outer", ["a", "bad", "ccc"])
    assert run.output == [[1, None, 3], "X!", "BadInput"]
    assert [by_key(run)[key].kind for key in ("dated.0", "dated.0/work", "shout~2/cry")] == [
        "team", "function", "declared",
    ]  # fmt: skip
    assert lab.run(lab.team("steps: [{id: s, team: dated, input: ab}]")).output == "2030-01-02"
    assert "List it in `@team(teams=['countdown'])`" in lab.run("chosen", "countdown").error
    assert lab.run("listed", "countdown").output == [1, 0]


def test_a_sub_team_waits_for_what_it_started_and_starts_no_more(lab):
    run = lab.start(lab.team("steps: [{id: s, team: racing}]"))
    lab.until_status(run, "succeeded", "s/same")
    lab.mark("slow-loser")
    done = lab.wait(run)
    assert (done.output, statuses(done)["s/work.0"], statuses(done)["s/work.1"]) == ("won", "succeeded", "skipped")


def test_a_team_is_a_delegate(lab):
    def script(ask):
        if ask.instructions == "cry":
            return ask.prompt
        return Call("delegate", agent="shout", input={"name": "a"}) if ask.turn == 1 else ask.news[0]

    lab.model.script = script
    limits = "delegation: {max_depth: 1, max_tasks: 1}"
    team = (
        f"{limits}\nagents: [{{name: lead, delegates: [shout]}}]\nsteps: [{{id: g, steps: [{{id: l, agent: lead}}]}}]"
    )
    run = lab.run(lab.team(team), "go")
    assert (run.output, list(by_key(run))[2:]) == ("A!", ["g/l/shout.0", "g/l/shout.0/loud", "g/l/shout.0/cry"])
    assert 'shout: Shouts a name. Its input: {\\"type\\"' in str(lab.model.asks[0].body).replace('"', '\\"')
    assert ran(lab.wait(lab.do.fork(run.run_id))) == []
    changed = lab.wait(lab.do.fork(run.run_id, instructions={"crier": "cry "}))
    assert [key for key in ran(changed) if key.endswith(("loud", "cry"))] == ["g/l/shout.0/cry"]
    assert lab.run(lab.team("agents: [foreman]"), "b").status == "succeeded"


def test_a_sub_team_is_frozen_with_its_run_and_has_its_own_settings(lab):
    inner = "allow: {folders: [activities]}\nsteps: [{id: g, tool: glob, input: {pattern: '**/fore*.py'}}%s]"
    name = lab.team(inner % "")
    run = lab.run(lab.team(f"steps: [{{id: s, team: {name}}}]"))
    assert run.output == ["activities/foreman.py"]
    lab.team(inner % ", {id: more, agent: same, input: new}", name)
    assert lab.wait(lab.do.rerun(run.run_id)).output == run.output
    latest = lab.wait(lab.do.rerun(run.run_id, latest=True))
    assert (latest.output, ran(latest)) == ("new", ["s", "s/more"])


def test_a_team_may_call_itself_ten_deep(lab):
    assert lab.run("countdown", 10).output == list(range(10, -1, -1))
    assert "inside 10 sub-teams, groups and loops" in lab.run("countdown", 11).error


def test_a_sub_teams_budget_holds_for_each_call_of_it(lab):
    lab.model.script = lambda ask: "x"
    steps = "[{id: s, agent: a, for_each: '${{ range(input) }}', prompt: \"${{ 'word ' * 2400 }}\"}]"
    name = lab.team(f"budget: 10000\nagents: [{{name: a}}]\nsteps: {steps}")
    calling = lab.team(f"steps: [{{id: call, team: {name}, for_each: '${{{{ input }}}}'}}]")
    assert lab.run(calling, [1, 1, 1, 1]).usage.total_tokens > 12_000
    lab.model.tokens = 0
    run = lab.start(calling, [4])
    lab.until_status(run, "paused")
    assert lab.do.status(run).pause_reason.startswith("The budget of task call.0 has no room")
    assert lab.model.tokens <= 10_000
    lab.do.resume(run, budget=50_000)
    assert lab.wait(run).output == [["x"] * 4]


@pytest.mark.slow
def test_a_wide_pipeline_runs_in_shards_and_outlives_its_worker(new_lab):
    lab, items = new_lab(), ["slow", *map(str, range(44)), "slow-too"]
    worker = lab.start_ready_worker(constants={"SHARD_SIZE": 40})
    run = lab.start(lab.team(PIPELINE % (4, "fail")), names(*items))
    until(lambda: lab.marks("waiting-slow-too"))
    worker.kill()
    lab.mark("slow")
    lab.mark("slow-too")
    lab.start_worker(constants={"SHARD_SIZE": 40})
    assert lab.wait(run).output == [f"value of {item.upper()} 7" for item in items]
    shards = lab.sql("SELECT workflow_id FROM retinue.executions WHERE run_id = $1 AND workflow_id <> $1", run)
    assert (len(shards), lab.do.verify(run).ok) == (5, True)
    for (shard,) in shards:
        replay(lab, shard)
    fork = lab.wait(lab.do.fork(run, names(*items[:30], "x", *items[31:])))
    assert ran(fork) == ["each.x", "each.x/first", "each.x/second", "each.x/third"]


@pytest.mark.slow
def test_groups_that_prove_large_move_to_shards_of_their_own(new_lab):
    lab = new_lab(files=FILES)
    lab.start_ready_worker(constants={"_SHARD_GROUPS_AFTER": 16})
    lab.model.script = lambda ask: ask.prompt
    run = lab.run("outer", ["a", "bb", "ccc"])
    assert run.output[0] == [1, 2, 3]
    assert len(lab.sql("SELECT FROM retinue.executions WHERE run_id = $1", run.run_id)) == 3
    assert lab.call(lab.handle(run.run_id).query("status"))["tasks"]["failed"] == 1
