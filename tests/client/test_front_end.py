"""The methods on which the command line and the console stand, called as a user's own program would."""

import pytest

from retinue import Client, RetinueError

ADDRESS = "buyer@example.org"

REVIEWED = """
    agents: [same]
    steps: [{id: draft, agent: same, review: always}]
"""


def test_teams_are_described_and_checked(new_lab):
    lab = new_lab()
    lab.team(
        """
        input: {type: object, properties: {n: {type: integer}}, required: [n]}
        agents: [same]
        steps: [{id: a, agent: same, review: always}, {id: b, agent: same, input: "${{ steps.a }}"}]
        """,
        "good",
    )
    lab.team("steps: [{id: a, agent: nobody}]", "bad")
    teams = {team.name: team for team in lab.do.teams()}
    assert teams["good"] == lab.do.team("workflows/good.yaml") and teams["good"].input["required"] == ["n"]
    steps = [(step.id, step.needs, step.summary) for step in teams["good"].steps]
    assert steps == [("a", [], "same, with review"), ("b", ["a"], "same")]
    assert "nobody" in teams["bad"].error and lab.do.check().errors == [teams["bad"].error]
    assert lab.do.check("good").errors == []
    with pytest.raises(RetinueError, match="nobody"):
        lab.do.team("bad")

    lab.do.check_input("good", {"n": 1})
    with pytest.raises(RetinueError, match="input of team good is not valid"):
        lab.do.check_input("good", {})
    with pytest.raises(RetinueError, match="has no team"):
        lab.do.start("workflows/good.yaml", {"n": 1}, allow_path=False)


def test_a_run_can_be_polled(lab):
    run = lab.start(lab.team(REVIEWED), {"to": ADDRESS})
    lab.until_status(run, "needs_review", "draft")
    overview = lab.do.overview(run)
    assert (overview.input, [(task.key, task.input) for task in overview.tasks]) == (None, [("draft", None)])

    async def pause():
        async with Client(lab.project, environ=lab.env, channel="chat") as client:
            await client.pause(run, reason="lunch")

    lab.call(pause())
    status = lab.do.status(run)
    assert (status.status, status.pause_reason, status.paused_by_budget) == ("paused", "lunch", False)
    assert (status.workers, status.task_queue) == (1, lab.env["RETINUE_TASK_QUEUE"])
    assert lab.events(run, "run_paused")[0].payload["channel"] == "chat"


def test_edits_of_masked_text_keep_what_was_masked(lab):
    run = lab.start(lab.team(REVIEWED), {"to": ADDRESS, "amount": 1})
    review = lab.do.review(lab.reviews(run)[0].review_id)
    assert review.proposal["to"] == "[email]"
    lab.do.decide(review.review_id, "approve", output=review.proposal | {"amount": 2}, from_masked=True)
    ended = lab.do.wait(run, timeout=90, limit=0)
    assert (ended.output, ended.tasks) == ({"to": ADDRESS, "amount": 2}, [])

    edit = ended.input | {"amount": 3}
    assert lab.do.run_input(lab.do.fork(run, edit, from_masked=True)).value == {"to": ADDRESS, "amount": 3}
    assert lab.do.run_input(lab.do.fork(run, edit)).value == {"to": "[email]", "amount": 3}
    replaced = lab.do.fork(run, outputs={"draft": edit}, from_masked=True)
    assert lab.wait(replaced).output == {"to": ADDRESS, "amount": 3}


def test_an_artifact_is_shown_masked_or_not_at_all(lab):
    files = {"note.txt": f"Write to {ADDRESS}".encode(), "wide.txt": ADDRESS.encode("utf-16")}
    run = lab.run("one", {"agent": "same", "input": 1}, files=files).run_id
    assert lab.do.show_artifact(run, "note.txt") == b"Write to [email]"
    with pytest.raises(RetinueError, match="cannot be masked"):
        lab.do.show_artifact(run, "wide.txt")
    assert not lab.events(run, "content_revealed")
    assert lab.do.show_artifact(run, "wide.txt", reveal=True, by="ada") == files["wide.txt"]
    assert [event.payload["by"] for event in lab.events(run, "content_revealed")] == ["ada"]
    assert lab.client.mask(f"No account for {ADDRESS}") == "No account for [email]"


def test_a_token_is_known_until_it_is_revoked(lab):
    secret = lab.do.create_token("front end", "reviewer")
    token = lab.do.authenticate(secret)
    assert (token.name, token.role) == ("front end", "reviewer") and token in lab.do.tokens()
    lab.do.revoke_token("front end")
    assert lab.do.authenticate(secret) is None
