"""The JSON API, on real runs."""

import uuid
from urllib.parse import quote

import pytest

ADDRESS = "buyer@example.org"


def calling(*calls):
    return {"agent": "caller", "input": list(calls)}


def test_content_is_masked_until_an_operator_reveals_it_on_the_record(lab, console):
    writes = [{"write": "note.txt", "content": f"Write to {ADDRESS}"}, {"write": "blob", "content": [255, 0, 1]}]
    run = lab.run("one", calling({"tool": "echo", "value": ADDRESS}, *writes)).run_id
    revealing = ["", "/task?key=caller", "/artifact?name=note.txt", "/tasks"]
    key = lab.do.show(run).tasks[0].key
    for part in [*revealing, "/events", "/explain", "/why?text=email", "/children"]:
        reply = console.operator.get(f"/api/runs/{run}{part}".replace("=caller", f"={key}"))
        assert reply.status_code == 200 and ADDRESS not in reply.text, part
    assert console.reviewer.get(f"/api/runs/{run}/artifact?name=blob").status_code == 403
    assert not console.viewer.get(f"/api/runs/{run}/why", params={"text": ADDRESS}).json()["path"]
    assert not lab.events(run, "content_revealed")

    for part in revealing:
        url = f"/api/runs/{run}{part}{'&' if '?' in part else '?'}reveal=true".replace("=caller", f"={key}")
        assert ADDRESS in console.operator.get(url).text, part
    blob = console.operator.get(f"/api/runs/{run}/artifact?name=blob&reveal=true")
    assert blob.content == bytes([255, 0, 1]) and blob.headers["content-disposition"].startswith("attachment")
    reveals = [(event.payload["by"], event.payload["channel"]) for event in lab.events(run, "content_revealed")]
    assert reveals == [(console.names["operator"], "console")] * 5


def test_an_edit_keeps_what_its_reviewer_could_not_see(lab, console):
    team = lab.team("""
        agents: [same]
        steps: [{id: draft, agent: same, review: always}]
    """)
    run = lab.start(team, {"to": ADDRESS, "body": f"Dear {ADDRESS}", "amount": 1})
    path = f"/api/reviews/{lab.reviews(run)[0].review_id}"
    proposal = console.reviewer.get(path).json()["proposal"]
    assert proposal["to"] == "[email]"

    def approve(**changes):
        return console.reviewer.post(f"{path}/decision", json={"decision": "approve", "output": proposal | changes})

    assert "holds masked text" in approve(body="Hello [email]").json()["detail"]
    decided = approve(amount=2).json()
    assert (decided["by"], decided["channel"]) == (console.names["reviewer"], "console")
    assert approve(amount=3).status_code == 409
    assert lab.wait(run).output == {"to": ADDRESS, "body": f"Dear {ADDRESS}", "amount": 2}


def test_actions_are_recorded_under_the_token(lab, console):
    run = f"a/b %2F?#é {uuid.uuid4().hex[:6]}"
    path = f"/api/runs/{quote(run, safe='')}"
    given = {"team": "summed", "input": {"names": ["slow"]}, "id": run}
    assert console.operator.post("/api/runs", json=given).json() == {"run_id": run}
    lab.until_status(run, "running", "work.0")
    for verb, status in (("pause", "paused"), ("resume", "running"), ("cancel", "cancelled")):
        assert console.operator.post(f"{path}/{verb}", json={"reason": "a test"}).status_code == 204
        assert console.viewer.get(path).json()["status"] == status
    lab.mark("slow")
    assert console.operator.post(f"{path}/pause", json={}).status_code == 409
    acts = lab.events(run, "run_created", "run_paused", "run_resumed", "run_finished")
    assert [(act.payload["by"], act.payload["channel"]) for act in acts] == [(console.names["operator"], "console")] * 4


def test_a_fork_keeps_masked_input_and_can_be_compared(lab, console):
    run = lab.run("summed", {"names": [ADDRESS, "b"]}).run_id
    changed = {"input": {"names": ["[email]", "c"]}}
    assert "reused" in console.operator.post(f"/api/runs/{run}/fork", json=changed | {"dry_run": True}).json()
    fork = lab.wait(console.operator.post(f"/api/runs/{run}/fork", json=changed).json()["run_id"])
    assert (fork.output, fork.tasks[0].reused) == ([ADDRESS.upper(), "C"], True)
    assert console.viewer.get("/api/diff", params={"a": run, "b": fork.run_id}).json()["first"] == "work.1"


def test_a_team_is_started_by_name_only(lab, console):
    team = lab.team("agents: [same]")
    assert team in [one["name"] for one in console.operator.get("/api/teams").json()]
    for path in (f"workflows/{team}.yaml", str(lab.project / f"workflows/{team}.yaml")):
        assert console.operator.post("/api/runs", json={"team": path}).status_code == 404
    refused = console.operator.post("/api/runs", json={"team": "summed", "input": {"names": 7}})
    assert (refused.status_code, "names" in refused.json()["detail"]) == (400, True)


def test_values_that_json_libraries_trip_on_are_served(lab, console):
    run = lab.run("one", {"agent": "same", "input": {"half": "\ud83d \0", "nan": float("nan"), "big": 2**70}}).run_id
    assert console.viewer.get(f"/api/runs/{run}").json()["output"] == {"half": "\ud83d \0", "nan": None, "big": 2**70}


@pytest.mark.parametrize(
    "path",
    [
        "/api/runs?limit=-1", "/api/runs?status=sleepy", "/api/runs?since=whenever", "/api/stats?until=%00",
        "/api/runs/%00", "/api/runs/%ff/task?key=%00", "/api/reviews/%00", "/api/diff?a=x", "/assets/%2e%2e/guard.py",
    ],
)  # fmt: skip
def test_a_bad_request_gets_a_sentence(console, path):
    reply = console.viewer.get(path)
    assert reply.status_code in (400, 404) and isinstance(reply.json()["detail"], str)


def test_temporals_own_command_reads_a_large_payload_through_the_codec(lab, console):
    run = lab.run("one", calling({"tool": "repeat", "text": "long ", "times": 60_000})).run_id
    lab.history(run)
    codec = ["--codec-endpoint", f"{console.url}/codec", "--codec-auth", f"Bearer {console.tokens['operator']}"]
    assert "long long" not in lab.temporal("workflow", "result", "-w", run)
    assert "long long" in lab.temporal("workflow", "result", "-w", run, *codec)
