"""Tokens that expire or are limited to teams, and users whom a proxy has signed in."""

import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pytest
from console.served import Console
from playwright.sync_api import expect

SECRET = "a made-up secret of the proxy"
PROXY = """
sign_in_proxy:
  user_header: X-Forwarded-Email
  users:
    Ops@example.org: operator
    "*@billing.example.org": {role: reviewer, teams: [billing]}
    "*@example.org": viewer
"""
REVIEWED = "agents: [drafter]\nsteps: [{id: draft, agent: drafter, input: text}]"


@pytest.fixture
def holder(lab, console):
    """Makes a token, and returns an HTTP client that has it."""
    with ExitStack() as stack:

        def make(*flags):
            token = lab.cli("token", "create", name := uuid.uuid4().hex, *flags).stdout.strip()
            headers = {"Authorization": f"Bearer {token}"}
            client = stack.enter_context(httpx2.Client(base_url=console.url, headers=headers, trust_env=False))
            client.name, client.timeout = name, 90
            return client

        yield make


@pytest.fixture
def two(lab):
    """A run of each of two teams, which waits for a review. The second is the newest."""

    def start(team):
        run = lab.start(team, thread=f"thread-{team}")
        return SimpleNamespace(team=team, run=run, review=lab.reviews(run)[0].review_id, task=lab.do.tasks(run)[0])

    return start(lab.team(REVIEWED)), start(lab.team(REVIEWED))


def test_a_token_ends_when_it_expires(lab, holder):
    client = holder("--expires", "30d")
    [listed] = [token for token in lab.do.tokens() if token.name == client.name]
    assert round((listed.expires_at - listed.created_at).total_seconds() / 86400) == 30 and not listed.expired
    assert client.get("/api/runs").status_code == 200
    lab.sql("UPDATE retinue.tokens SET expires_at = expires_at - interval '30 days' WHERE name = $1", client.name)
    assert client.get("/api/runs").status_code == 401
    assert "expired" in lab.cli("token", "list").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "words"),
    [*((f"--expires={text}", "like 12h") for text in ("", "0", "-1d", "soon", "99999d")), ("--team=on", "one")],
)
def test_a_bad_limit_makes_no_token(lab, flag, words):
    assert words in lab.cli("token", "create", "never made", flag, status=2).stderr
    assert "never made" not in [token.name for token in lab.do.tokens()]


def test_every_route_answers_for_another_teams_run_as_for_none(lab, console, holder, two):
    mine, other = two
    client, checked = holder("--role", "operator", "--team", mine.team), 0
    bodies = {"tell": {"key": "draft", "text": "so"}, "fail": {"key": "draft"}, "messages": {"name": "go"}}
    bodies["decision"] = {"decision": "approve"}
    for path, methods in console.viewer.get("/api/openapi.json").json()["paths"].items():
        for method in methods if "{" in path else ():
            body = bodies.get(path.rpartition("/")[2], {}) if method == "post" else None
            answers = set()
            for run, review in [(other.run, other.review), (other.task.task_id, other.review), ("absent", "absent")]:
                answer = client.request(
                    method, path.format(run=run, review=review, case=1), params={"name": "x"}, json=body
                )
                answers.add((answer.status_code, answer.text.replace(run, "").replace(review, "")))
            assert [status for status, _ in answers] == [404], (path, answers)
            checked += 1
    assert checked >= 22
    assert client.get("/api/diff", params={"a": mine.run, "b": other.run}).status_code == 404
    assert client.post("/codec/decode", json={}).status_code == 403
    assert client.post(f"/api/reviews/{mine.review}/decision", json=bodies["decision"]).status_code == 200
    assert lab.wait(mine.run).status == "succeeded" and lab.do.reviews(other.run)


@pytest.mark.slow
def test_lists_and_new_runs_keep_to_the_teams(lab, holder, two):
    mine, other = two
    third = lab.team(REVIEWED)
    client = holder("--role", "operator", "--team", mine.team, "--team", third)
    assert client.get("/api/me").json()["teams"] == sorted([mine.team, third])
    assert client.get("/api/runs/last").json()["run_id"] == mine.run
    for path in ("runs?limit=1", "reviews"):
        assert [one["run_id"] for one in client.get(f"/api/{path}").json()] == [mine.run]
    assert client.get("/api/runs", params={"team": other.team}).json() == []
    assert client.get("/api/team-names").json() == [mine.team]
    assert {one["name"] for one in client.get("/api/teams").json()} == {mine.team, third}
    assert [one["name"] for one in client.get("/api/stats").json()["teams"]] == [mine.team]
    assert other.team not in client.get("/api/stats").text
    assert "among yours" in client.get("/api/calibration", params={"team": other.team, "agent": "drafter"}).text
    lab.do.start_eval(lab.run("one", {"agent": "same", "input": 1}).team)
    assert lab.do.evals() and client.get("/api/evals").json() == []

    def start(**body):
        return client.post("/api/runs", json={"team": third} | body)

    assert start(team=other.team).status_code == 404
    assert (taken := start(id=other.run)).status_code == 409 and "belongs" not in taken.text
    assert start(thread=f"thread-{other.team}").status_code == 409
    assert start().status_code == 201
    sender = holder("--role", "sender", "--team", mine.team)
    stranger = holder("--role", "operator", "--team", other.team)
    assert {client.name, stranger.name} & set(client.get("/api/operators").json()) == {client.name}
    sent = [sender.post(f"/api/runs/{one.run}/messages", json={"name": "go"}).status_code for one in two]
    assert sent == [202, 404]


@pytest.fixture
def proxied(new_lab):
    lab = new_lab(files={"retinue.yaml": PROXY}, env={"RETINUE_PROXY_SECRET": SECRET})
    with Console(lab) as served:
        served.lab = lab
        yield served


def as_user(name, secret=SECRET):
    return [("X-Forwarded-Email", name.encode()), *([("X-Retinue-Proxy-Secret", secret)] if secret else [])]


@pytest.mark.slow
def test_the_proxy_names_the_user(proxied):
    def me(headers, client=proxied.nobody):
        answer = client.get("/api/me", headers=headers)
        return answer.json() if answer.is_success else answer.status_code

    assert "rtn_" not in proxied.printed[1]
    assert me(as_user("ops@Example.org")) == {"name": "ops@Example.org", "role": "operator", "by_proxy": True}
    assert me(as_user("büro@example.org")) == {"name": "büro@example.org", "role": "viewer", "by_proxy": True}
    assert me(as_user("desk@billing.example.org"))["teams"] == ["billing"]
    assert me([*as_user("desk@example.org"), ("Authorization", "Bearer the.proxys.own")])["role"] == "viewer"
    assert me(as_user("ops@example.org"), proxied.viewer)["name"] == proxied.names["viewer"]
    assert me(as_user("desk@example.com")) == 403
    assert me(as_user("ops@example.org", None)) == me(as_user("ops@example.org", "wrong")) == me(as_user("")) == 401
    assert me([*as_user("ops@example.org", None), *as_user("desk@example.org")]) == 400
    assert me(as_user("desk@example.com, desk@example.org")) == 400

    run = proxied.lab.do.start("one", {"agent": "same", "input": 1})
    cancel = f"/api/runs/{run}/cancel"
    from_elsewhere = [*as_user("ops@example.org"), ("Origin", "https://other.example")]
    for headers, status in [(as_user("a@example.org"), 403), (from_elsewhere, 403), (as_user("ops@example.org"), 204)]:
        assert proxied.nobody.post(cancel, json={}, headers=headers).status_code == status
    assert "ops@example.org" in [event.payload.get("by") for event in proxied.lab.events(run)]


@pytest.mark.slow
def test_a_page_shows_the_proxys_user_and_no_sign_out(proxied, visit):
    page = visit("/sign-in", role=None, at=proxied)
    page.set_extra_http_headers({"X-Forwarded-Email": "desk@billing.example.org", "X-Retinue-Proxy-Secret": SECRET})
    page.goto("/runs")
    page.get_by_label("Signed in as desk@billing.example.org").click()
    expect(page.get_by_text("Only billing")).to_be_visible()
    expect(page.get_by_text("Sign out")).to_have_count(0)


@pytest.mark.slow
def test_the_headers_count_only_with_a_setting_and_a_secret(console, new_lab):
    assert console.nobody.get("/api/me", headers=as_user("ops@example.org")).status_code == 401
    lab = new_lab(files={"retinue.yaml": PROXY})
    assert "RETINUE_PROXY_SECRET" in lab.cli("console", "--port", "0", status=2).stderr
