"""Messages, sleeps, questions, hints and threads inside groups, loops and sub-teams."""

import pytest
from lab import Hold, by_key, until
from temporalio.worker import Replayer

from retinue import Plugin
from retinue.testing import Call

FILES = {
    "workflows/one_case.yaml": """
        agents: [{name: clerk, tools: [ask_person]}]
        steps:
          - {id: reply, wait: "reply-${{ input }}", deadline: 1h}
          - {id: rest, sleep: 10ms, after: reply}
          - {id: ask, agent: clerk, after: rest, prompt: "${{ steps.reply }} ${{ run.previous is none }}"}
    """,
    "workflows/desk.yaml": """
        concurrency: 1
        agents: [{name: host}]
        steps:
          - {id: each, for_each: "${{ input }}", key: "${{ item }}", steps: [{id: case, team: one_case}]}
          - id: chat
            repeat: {max: 5, until: "${{ steps.said == 'bye' }}"}
            steps:
              - {id: said, wait: say, input: chat}
              - {id: answer, agent: host, prompt: "${{ steps.said }}"}
          - {id: poll, wait: never, input: poll, deadline: 10ms, otherwise: none, repeat: {max: 2}}
        output: ["${{ steps.each }}", "${{ steps.chat }}", "${{ steps.poll }}"]
    """,
}


@pytest.mark.slow
def test_waits_at_any_depth_outlive_a_kill_in_shards_and_are_reused(new_lab, monkeypatch):
    lab, hold, constants = new_lab(files=FILES), Hold(), {"SHARD_SIZE": 6}

    def script(ask):
        if "ask_person" in ask.tools:
            return Call("ask_person", question=ask.prompt) if ask.turn == 1 else ask.news[0]
        return (ask.prompt == "hello" and hold()) or ask.news[-1]

    def answer(run, count):
        for review in lab.reviews(run, count):
            lab.do.decide(review.review_id, "answer", output=f"{review.question}: yes")

    lab.model.script = script
    worker = lab.start_ready_worker(constants=constants)
    run = lab.start("desk", ["a", "b"], thread="desk")
    until(lambda: sum(bool(task.waits) for task in lab.do.show(run).tasks if "poll" not in task.key) == 3)
    lab.do.send(run, "reply-b", "B-4817")
    assert lab.reviews(run)[0].task_key == "each.b/case/ask"
    lab.do.send(run, "say", "hello")
    hold.wait()
    lab.do.tell(run, "chat/answer.1", "Be brief.")
    worker.kill()

    hold.release()
    lab.signal(run, "message", {"name": "reply-a", "value": "A"})
    lab.do.send(run, "say", "bye")
    lab.start_worker(constants=constants)
    answer(run, 2)
    assert lab.wait(run).output == [["A true: yes", "B-4817 true: yes"], "bye", "none"]
    assert lab.do.task(run, "chat/answer.1").output.endswith("Be brief.")
    histories = lab.sql("SELECT workflow_id FROM retinue.executions WHERE run_id = $1", run)
    assert len(histories) == 4  # each case and the chat have a shard
    monkeypatch.setattr("retinue.orchestration.fan_out.SHARD_SIZE", 6)  # as in the worker that wrote them
    for (workflow_id,) in histories:
        lab.call(Replayer(workflows=[], plugins=[Plugin(lab.project)]).replay_workflow(lab.history(workflow_id)))
    verified = lab.do.verify(run)
    assert (verified.ok, verified.uncovered) == (True, [])

    fork = lab.do.fork(run, ["a", "c"])
    lab.do.send(fork, "reply-c", "C")
    answer(fork, 1)
    assert {key.partition("/")[0] for key, task in by_key(lab.wait(fork)).items() if not task.reused} == {"each.c"}

    following = lab.start("desk", ["a"], thread="desk")
    lab.do.send(following, "reply-a", "again")
    assert lab.reviews(following)[0].question == "again false"
