"""Tokens, roles, and what the console refuses."""

import base64
import json
import re

import httpx2
import pytest
from console.served import ROLES, Console

from retinue.inspection.links import console_link
from retinue.settings import Settings

NEEDS = {
    "GET /health": None,
    "POST /api/sign-in": None,
    **dict.fromkeys(
        ["POST /api/sign-out", "GET /api/me", "POST /api/markdown", "GET /api/team-names", "GET /api/operators"],
        "viewer",
    ),
    **{f"GET /api/{path}": "viewer" for path in ("runs", "runs/{run}", "reviews", "reviews/{review}", "diff", "stats")},
    **{
        f"GET /api/runs/{{run}}/{part}": "viewer"
        for part in ("children", "tasks", "task", "events", "artifacts", "artifact", "why", "explain", "verify")
    },
    **{f"GET /api/{path}": "viewer" for path in ("evals", "evals/{run}", "evals/{run}/cases/{case}", "calibration")},
    "GET /api/runs/{run}/stream": "viewer",
    "GET /api/runs/{run}/changes": "viewer",
    "POST /api/runs/{run}/tell": "operator",
    "POST /api/reviews/{review}/decision": "reviewer",
    "POST /api/runs/{run}/messages": "operator",  # and a sender, which `test_messages.py` covers
    **dict.fromkeys(
        ["GET /api/teams", "POST /api/uploads", "POST /api/runs", "POST /codec/decode", "POST /codec/encode"],
        "operator",
    ),
    **{f"POST /api/runs/{{run}}/{verb}": "operator" for verb in ("rerun", "fork", "pause", "resume", "cancel", "fail")},
}


def routes(console):
    paths = console.viewer.get("/api/openapi.json").json()["paths"]
    return {f"{method.upper()} {path}": about for path, methods in paths.items() for method, about in methods.items()}


def send(client, route, **params):
    method, path = route.format(run="no-such-run", review="no-such-review", case=1).split()
    return client.request(method, path, params=params, json={} if method == "POST" else None).status_code


def test_every_route_is_listed_here(console):
    assert routes(console).keys() == NEEDS.keys()


@pytest.mark.parametrize("route", NEEDS)
def test_a_route_admits_its_role_and_those_above(console, route):
    order = [None, *ROLES]
    for role in order:
        status = send(getattr(console, role or "nobody"), route)
        admitted = order.index(role) >= order.index(NEEDS[route])
        assert status in ((200, 204, 400, 404) if admitted else (403,) if role else (401,)), role


def test_only_an_operator_may_reveal(console):
    takes = [route for route, about in routes(console).items() if '"name": "reveal"' in json.dumps(about)]
    assert len(takes) >= 11
    for route in takes:
        assert [send(getattr(console, role), route, reveal=True) == 403 for role in ROLES] == [True, True, False], route


def test_without_a_token_only_signing_in_is_served(console):
    script = re.search(r'"(/assets/\w+/main.js)"', console.viewer.get("/").text)[1]
    for path in ("/api/openapi.json", script, "/api/nothing", "/docs"):
        assert console.nobody.get(path).status_code == 401
    assert console.nobody.get("/api/runs", headers={"Authorization": "Bearer rtn_wrong"}).status_code == 401
    page = console.nobody.get("/runs/any")
    assert (page.status_code, "Sign in to Retinue" in page.text) == (401, True)
    assert {console.nobody.get(path).status_code for path in re.findall(r'"(/assets/.+?)"', page.text)} == {200}


def test_a_token_is_stored_hashed_and_ends_when_revoked(lab, console):
    token = lab.cli("token", "create", "night shift", "--role", "reviewer").stdout.strip()
    assert token[4:] not in str([tuple(row) for row in lab.sql("SELECT * FROM retinue.tokens")])
    assert "already named" in lab.cli("token", "create", "night shift", status=2).stderr
    assert ("night shift", "reviewer") in [(one["name"], one["role"]) for one in lab.json("token", "list")]
    with httpx2.Client(base_url=console.url, trust_env=False) as browser:
        cookie = browser.post("/api/sign-in", json={"token": token}).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        assert browser.get("/api/me").json() == {"name": "night shift", "role": "reviewer"}
        lab.cli("token", "revoke", "night shift")
        assert browser.get("/api/me").status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:8321"}, 400),
        ({"Host": "127.0.0.1.rebound.example"}, 400),
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_foreign_hosts_and_sites_are_refused_even_with_a_token(console, headers, status):
    assert console.operator.get("/api/me", headers=headers).status_code == status
    assert console.operator.post("/api/markdown", json={"text": ""}, headers=headers).status_code == status


def test_another_site_may_link_to_a_page_but_not_frame_it(console):
    page = console.viewer.get("/reviews", headers={"Sec-Fetch-Site": "cross-site"})
    policy = page.headers["content-security-policy"]
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in policy and "default-src 'none'" in policy and "unsafe" not in policy


def test_request_size_is_limited(console):
    body, headers = b'{"token": "' + b"x" * 9 * 2**20 + b'"}', {"Content-Type": "application/json"}
    assert console.nobody.post("/api/sign-in", content=body, headers=headers).status_code == 413
    assert console.nobody.post("/api/sign-in", content=iter([body]), headers=headers).status_code == 413


def test_a_taken_port_is_named(lab, console):
    refused = lab.cli("console", "--port", console.url.rpartition(":")[2], status=2)
    assert "Give another --port" in refused.stderr


def test_a_shared_console_with_a_key(new_lab):
    web = "http://127.0.0.1:8233"
    lab = new_lab(env={"RETINUE_KEY": "sixteen characters or more", "RETINUE_TEMPORAL_WEB": web})
    settings = Settings(lab.project, lab.env)
    with Console(lab, "--allow-host", "Console.example:8443") as console:
        assert "rtn_" not in console.printed[1]
        assert console.nobody.get("/health", headers={"Host": "console.example"}).status_code == 200
        assert console_link(settings, "a/b") == f"{console.url}/runs/a%2Fb"

        plain = {"payloads": [{"metadata": {"encoding": b64("json/plain")}, "data": b64('"private"')}]}
        sealed = console.operator.post("/codec/encode", json=plain).json()
        assert sealed["payloads"][0]["metadata"]["encoding"] == b64("binary/encrypted")
        from_web = {"Origin": web, "Sec-Fetch-Site": "same-site"}
        allowed = console.nobody.options("/codec/decode", headers=from_web).headers
        assert (allowed["access-control-allow-origin"], allowed["access-control-allow-credentials"]) == (web, "true")
        assert console.operator.post("/codec/decode", json=sealed, headers=from_web).json() == plain
        assert console.reviewer.post("/codec/decode", json=sealed, headers=from_web).status_code == 403
        assert console.operator.get("/api/runs", headers=from_web).status_code == 403
        assert console.operator.post("/codec/decode", json=sealed, headers={"Origin": web + "0"}).status_code == 403
        assert console.operator.post("/codec/decode", json={"payloads": [7]}).status_code == 400
    assert (console.process.returncode, console_link(settings, "a")) == (0, None)


def b64(text):
    return base64.b64encode(text.encode()).decode()
