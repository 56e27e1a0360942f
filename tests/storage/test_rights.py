"""The role of `retinue migrate --grant`."""

import copy
import uuid
from urllib.parse import quote, urlsplit

import asyncpg
import pytest
from lab import Hold, until
from listening import Listener, held_at

from retinue.testing import Call

FILES = {
    "retinue.yaml": "models: {'openai-chat:scripted': {concurrent: 2}}",
    "workflows/office.yaml": """
        budget: {tokens: 100000}
        agents:
          - {name: lead, instructions: Lead., delegates: [clerk], review: always}
          - {name: clerk, instructions: Send it., tools: [send_mail, write_artifact]}
          - flaky
        steps: [{id: first, agent: flaky, input: 1}, {id: second, agent: lead, prompt: go}]
    """,
}
REFUSED = [
    "DELETE FROM retinue.events",
    "UPDATE retinue.events SET payload = NULL",
    "TRUNCATE retinue.events",
    "ALTER TABLE retinue.events DISABLE TRIGGER append_only",
    "SET session_replication_role = replica",
    "INSERT INTO retinue.erasures (run_id, action, seal) VALUES ('r', 'archive', '')",
    "UPDATE retinue.snapshots SET body = ''",
    "DELETE FROM retinue.snapshots",
    "DELETE FROM retinue.run_snapshots",
    "DELETE FROM retinue.tasks",
    "UPDATE retinue.calls SET result = NULL",
    "INSERT INTO retinue.tokens VALUES ('me', 'operator', '')",
    "CREATE TABLE retinue.mine ()",
]


def script(ask):
    if ask.turn > 1:
        return "done"
    if "delegate" in ask.tools:
        return Call("delegate", agent="clerk", input="ann")
    return [Call("send_mail", to="ann"), Call("write_artifact", name="note.md", content="sent")]


@pytest.mark.slow
def test_the_role_runs_teams_and_cannot_erase(new_lab):
    lab, role = new_lab(files=FILES), f'Worker "{uuid.uuid4().hex[:8]}'
    lab.sql(f"""CREATE ROLE "{role.replace('"', '""')}" LOGIN PASSWORD 'secret'""")
    assert "no role 'nobody'" in lab.cli("migrate", "--grant", "nobody", status=2).stderr
    assert "owns the tables" in lab.cli("migrate", "--grant", "retinue", status=2).stderr
    lab.sql(f"""GRANT ALL ON ALL TABLES IN SCHEMA retinue TO "{role.replace('"', '""')}" """)
    lab.cli("migrate", "--grant", role)
    url = urlsplit(lab.env["RETINUE_DATABASE_URL"])
    lab.env["RETINUE_DATABASE_URL"] = url._replace(netloc=f"{quote(role)}:secret@127.0.0.1:{url.port}").geturl()

    lab.model.script = script
    lab.start_worker()
    run = lab.start_plain("office", {})
    lab.signal(run, "review", {"review_id": lab.reviews(run)[0].review_id, "decision": "approve"})
    assert lab.wait(run).output == "done"
    assert lab.json("rerun", run)["output"] == "done"
    assert lab.marks("mail") == ["ann"]
    lab.cli("verify", run)
    lab.cli("stats")
    hold = Hold()
    lab.model.script = lambda ask: held_at("two", hold, "one two three")
    until(Listener(lab, lab.start(lab.team("agents: [{name: a, instructions: Count.}]"), "go", stream=True)).text)
    hold.release()
    assert "permission denied" not in lab.worker_log()

    for statement in REFUSED:
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            lab.sql(statement)
    assert "Only the owner" in lab.cli("migrate", "--grant", role, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("owned", [True, False])
def test_a_schema_that_an_administrator_made_is_used(new_lab, owned):
    lab, role = new_lab(), f"app_{uuid.uuid4().hex[:8]}"
    administrator = copy.copy(lab)
    for name in (role, f"{role}_worker"):
        administrator.sql(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
    url = urlsplit(lab.env["RETINUE_DATABASE_URL"])
    lab.env = lab.env | {"RETINUE_DATABASE_URL": url._replace(netloc=f"{role}:secret@127.0.0.1:{url.port}").geturl()}

    def advice(*args):
        return " ".join(lab.cli("migrate", *args, status=2).stderr.split()).partition("Have an administrator run: ")[2]

    assert advice() == f"CREATE SCHEMA retinue AUTHORIZATION {role}"
    if owned:
        administrator.sql(f"CREATE SCHEMA retinue AUTHORIZATION {role}")
    else:
        administrator.sql("CREATE SCHEMA retinue")
        administrator.sql(advice().removesuffix(" WITH GRANT OPTION"))
        administrator.sql(advice("--grant", f"{role}_worker"))
    lab.cli("migrate", "--grant", f"{role}_worker")
    assert lab.json("run", "many", "-i", "agent=work", "-i", 'inputs=["a"]')["output"] == ["A"]
