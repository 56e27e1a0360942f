"""Hints and streaming for a program under the gateway."""

import json

import pytest
from agents.gateway.clerks import Clerk, program, team
from lab import Hold, attempts, until
from listening import Listener, held_at

from retinue.testing import Say

HINT = "Mind the ledger of March."
slow = pytest.mark.slow
CLIENTS = [("plain_openai", "chat", "stream"), ("plain_openai", "responses", "stream"), ("plain_anthropic", "stream")]


def client_team(lab, client, prompt):
    name, *arguments = client
    return lab.team(
        json.dumps({"agents": [{"name": "clerk", "command": program(name, prompt, *arguments), "gateway": True}]})
    )


def places_of_hint(lab):
    """For each request, the numbers of the entries that have the hint."""
    histories = [ask.body.get("messages") or ask.body["input"] for ask in lab.model.asks]
    return [[number for number, entry in enumerate(history) if HINT in json.dumps(entry)] for history in histories]


def test_a_hint_stays_at_its_place_when_the_program_starts_again(lab):
    clerk, second = Clerk(lab, "A 1"), Hold()
    lab.model.script = lambda ask: (len(lab.model.asks) == 3 and second()) or clerk(ask)
    run = lab.start(team(lab), {"prompts": ["Invoices A1 A2 A3."]})
    clerk.hold.wait()
    lab.do.tell(run, "clerk", HINT)
    clerk.hold.release()
    second.wait()
    lab.do.pause(run)
    second.release()
    lab.until_status(run, "paused", "clerk")
    lab.do.resume(run)
    view = lab.wait(run)
    assert (attempts(view.tasks[0]), places_of_hint(lab)) == (["suspended", "succeeded"], [[], [4], [4], [4]])
    assert (len(lab.events(run, "hint_delivered")), lab.marks("paid")) == (1, ["A1", "A2", "A3"])


@slow
@pytest.mark.parametrize("client", CLIENTS, ids=" ".join)
def test_a_hint_reaches_the_model_in_each_protocol(lab, client):
    clerk = Clerk(lab, "A 1")
    run = lab.start(client_team(lab, client, "Invoices A1 A2."), "", model=None)
    clerk.hold.wait()
    lab.do.tell(run, "clerk", HINT)
    clerk.hold.release()
    assert lab.wait(run).status == "succeeded"
    first, second, third = places_of_hint(lab)
    assert (first, len(second), third) == ([], 1, second)


@slow
@pytest.mark.parametrize("client", CLIENTS, ids=" ".join)
def test_a_listener_who_comes_in_the_middle_of_a_reply_gets_it_from_its_start(lab, client):
    hold, text = Hold(), "Write to ann@example.org about the ledger, and then wait for her."
    lab.model.script = lambda ask: held_at("and then", hold, Say(text))
    run = lab.start(client_team(lab, client, "go"), "", model=None)
    hold.wait()
    listener = Listener(lab, run)
    until(lambda: listener.text().startswith("Write to [email] about the ledger"))
    hold.release()
    assert (lab.wait(run).output, listener.finish().text()) == (text, text.replace("ann@example.org", "[email]"))
    assert listener.of_type("discard") == []
