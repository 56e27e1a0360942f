"""Notifications, as receivers on loopback get them."""

import base64
import email
import email.policy
import json
import os
import socket
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from lab import Hold, until
from standardwebhooks import Webhook, WebhookVerificationError

from retinue import Client, RetinueError
from retinue.testing import Call

SECRET, OLD_SECRET = (f"whsec_{base64.b64encode(os.urandom(32)).decode()}" for _ in range(2))
SIGNED = """
    notifications:
      ops:
        webhook: ${HOOK}/ops
        secret: ${HOOK_SECRET}
"""
BAD = {"agent": "work", "input": "bad and private"}


class Hook(ThreadingHTTPServer):
    """A receiver that has its port from the start, and refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HookHandler, bind_and_activate=False)
        self.server_bind()
        self.url, self.requests, self.answer = f"http://127.0.0.1:{self.server_port}/hidden", [], lambda path: 204
        self.env = {"HOOK": self.url, "HOOK_SECRET": f"{SECRET}, {OLD_SECRET}"}

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def got(self, name):
        return [json.loads(body) for path, _, body in self.requests if path.endswith(f"/{name}")]


class HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), body))
        self.send_response(self.server.answer(self.path))
        self.end_headers()

    def log_message(self, *_):
        pass


def is_empty(lab):
    return not lab.sql("SELECT 1 FROM retinue.notifications")


def test_a_scheduled_failure_arrives_signed_after_an_outage_and_a_kill(new_lab):
    hook = Hook()
    lab = new_lab(files={"retinue.yaml": SIGNED}, env=hook.env | {"RETINUE_CONSOLE_URL": "https://retinue.example"})
    first = lab.start_ready_worker()
    run = lab.do.trigger_schedule(lab.do.create_schedule("one", "@yearly", BAD, id="nightly"))
    lab.do.remove_schedule("nightly")  # all labs share a namespace
    until(lambda: lab.sql("SELECT 1 FROM retinue.notifications WHERE error IS NOT NULL"))
    first.kill()
    first.wait()
    [receiver] = lab.do.receivers()
    assert (receiver.waiting, receiver.error) == (1, "It could not be reached (ConnectError).")

    hook.start()
    lab.start_worker()
    until(lambda: is_empty(lab))
    [(_, headers, body)] = hook.requests
    got = Webhook(SECRET).verify(body, headers)
    assert Webhook(OLD_SECRET).verify(body, headers) == got
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"failed", b"fooled"), headers)
    assert (got["type"], got["run_id"], got["team"], got["schedule"]) == ("failed", run, "one", "nightly")
    assert got["link"].startswith("https://retinue.example/runs/nightly")
    failed, sent = lab.events(run, "notification_failed", "notification_sent")
    assert (failed.event_type, sent.payload["id"]) == ("notification_failed", headers["webhook-id"])
    assert lab.do.verify(run).problems == []
    assert b"private" not in body
    assert "hidden" not in lab.worker_log() + str(lab.events(run))


@pytest.mark.slow
def test_each_receiver_gets_what_it_asked_for_while_another_hangs(new_lab):
    config = """
        review_webhook: ${HOOK}/old
        notifications:
          all:
            webhook: ${HOOK}/all
          hangs:
            webhook: ${HOOK}/hangs
          many:
            webhook: ${HOOK}/many
            teams: many
          acme:
            webhook: ${HOOK}/acme
            labels: {customer: acme}
          early:
            webhook: ${HOOK}/early
            on: deadline
            before_deadline: 3599s
          unset:
            webhook: ${NOT_SET:-}
    """
    hook, hold = Hook().start(), Hold()
    hook.answer = lambda path: (path.endswith("hangs") and hold()) or 200
    lab = new_lab(files={"retinue.yaml": config}, env=hook.env)
    lab.model.script = lambda ask: "fine"
    lab.start_ready_worker()
    lab.run("one", {"agent": "work", "input": "good"})
    lab.run("one", BAD, id="<!channel> @everyone", labels={"customer": "acme"})
    lab.run("many", {"agent": "work", "inputs": ["bad1", "good", "bad2"], "on_failure": "continue"})
    paused = lab.start(lab.team("agents: [{name: a}]"), "hi", budget=1)
    [review] = lab.reviews(lab.start(lab.team("agents: [{name: a, review: {deadline: 1h}}]"), "hi"))
    until(lambda: len(hook.got("all")) == 4 and all(map(hook.got, ("old", "many", "acme", "early"))))

    got = {one["type"]: one for one in hook.got("all")}
    assert got["failed"]["run_id"] == "<!channel> @everyone"
    assert got["failed"]["text"].startswith("Run %3C%21channel%3E %40everyone failed")
    assert (got["partial"]["failed_tasks"], got["budget"]["run_id"]) == (2, paused)
    assert (hook.got("many"), hook.got("acme"), hook.got("old")) == ([got["partial"]], [got["failed"]], [got["review"]])
    assert got["review"]["link"] == f"http://127.0.0.1:8321/reviews/{review.review_id}"
    assert (got["review"]["task_key"], got["review"]["decisions"]) == ("a", ["approve", "revise", "reject"])
    [early] = hook.got("early")
    left = datetime.fromisoformat(early["deadline"]) - datetime.fromisoformat(early["timestamp"])
    assert (early["type"], left.total_seconds()) == ("deadline", 3599)

    assert "Dropped 4 notifications" in lab.cli("notifications", "drop", "hangs").stderr
    hold.release()
    lab.do.decide(review.review_id, "approve")
    lab.sql("UPDATE retinue.notifications SET due_at = now()")  # the time of the other reminders has come
    until(lambda: is_empty(lab))
    assert len(hook.got("all")) == 4


@pytest.mark.slow
def test_a_run_that_serves_itself_sends_mail_before_it_exits(new_lab):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(inbox := Inbox(), hostname="127.0.0.1", port=port)
    url = f"mailto://127.0.0.1:{port}?from=retinue@example.org&to=ops@example.org"
    lab = new_lab(files={"retinue.yaml": "notifications:\n  mail:\n    apprise: ${MAIL}"}, env={"MAIL": url})
    assert lab.cli("notifications", "test", status=1).stdout.startswith("mail: ")
    server.start()
    try:
        assert lab.cli("notifications", "test").stdout == "mail: Sent.\n"
        lab.cli("run", "one", "-i", "agent=work", "-i", "input=bad", "--id", "größe", status=1)
        lab.cli("wrap", "--id", "wrapped", "--", "false", status=1)
    finally:
        server.stop()
    _, failed, wrapped = inbox
    assert failed["subject"].startswith("Run größe failed")
    assert "/runs/gr%C3%B6%C3%9Fe" in failed.get_body().get_content()
    assert wrapped["subject"].startswith("Run wrapped failed")


@pytest.mark.slow
def test_what_a_wrapped_command_could_not_send_is_sent_by_a_worker(new_lab):
    hook = Hook()
    lab = new_lab(files={"retinue.yaml": SIGNED}, env=hook.env)
    lab.cli("wrap", "--id", "wrapped", "--", "false", status=1)
    assert [row["waiting"] for row in lab.json("notifications", "list")] == [1]
    hook.start()
    lab.start_worker()
    assert until(lambda: hook.got("ops"))[0]["run_id"] == "wrapped"


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{}", "give either `webhook`"),
        ("{apprise: 'json://127.0.0.1', secret: x}", "only a `webhook` is signed"),
        ("{webhook: 'http://127.0.0.1', on: [failure]}", "'failed'"),
        ("{webhook: '${UNSET_HOOK}'}", "UNSET_HOOK is not set"),
        ("{webhook: 'slack://hidden'}", "starts with https://"),
        ("{webhook: 'http://127.0.0.1', secret: hidden}", "openssl rand"),
        ("{webhook: 'http://127.0.0.1', teams: [nobody]}", "no team 'nobody'"),
        pytest.param("{apprise: 'nothing://hidden'}", "Apprise does not know", marks=pytest.mark.slow),
    ],
)
async def test_check_names_what_is_wrong_with_a_receiver(tmp_path, entry, problem):
    (tmp_path / "retinue.yaml").write_text(f"notifications: {{ops: {entry}}}")
    try:
        [said] = (await Client(tmp_path).check()).warnings
    except RetinueError as error:
        said = str(error)
    assert (problem in said, "ops" in said, "hidden" in said) == (True, True, False), said


@pytest.mark.slow
def test_an_eval_tells_nobody(new_lab):
    hook = Hook().start()
    lab = new_lab(files={"retinue.yaml": SIGNED + "        on: [failed, partial, budget, review]\n"}, env=hook.env)
    lab.start_ready_worker()
    team = lab.team("agents: [{name: clerk, tools: [pay], review: always}]")
    lab.model.script = lambda ask: Call("pay", amount=1) if ask.prompt == "pay" else "done"
    (cases := lab.project / "cases.yaml").write_text("[{input: pay}, {input: talk}]")
    run = lab.do.start_eval(team, agent="clerk", cases=cases, budget=10)
    lab.until_status(run, "paused")
    lab.do.resume(run, budget="1m")
    lab.wait(run)
    assert lab.do.eval_report(run).candidates[0].diverged == 1
    ordinary = lab.run("one", BAD).run_id
    until(lambda: hook.got("ops") and is_empty(lab))
    assert [sent["run_id"] for sent in hook.got("ops")] == [ordinary]
