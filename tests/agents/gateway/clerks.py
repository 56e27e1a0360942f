"""What the gateway's tests share: a script that pays invoices, and ways to run and kill the programs."""

import json
import re
import sys
import uuid
from collections import Counter
from pathlib import Path

from lab import Hold, until

from retinue.testing import Call, Say

PROGRAMS = Path(__file__).with_name("programs")


def program(name, *arguments):
    return [sys.executable, str(PROGRAMS / f"{name}.py"), *arguments]


def team(lab, gateway=True, steps=None, **more):
    """A team whose one agent is `bare.py`."""
    agent = {"name": "clerk", "command": program("bare"), "gateway": gateway, **more}
    return lab.team(json.dumps({"agents": [agent]} | ({"steps": steps} if steps else {})))


class Clerk:
    """A script that pays what a prompt such as `Invoices A1 A2+A3.` lists: one reply for each, or for several with `+`.

    Its answer lists the receipts in the whole conversation that the model is sent, and so shows a turn that is missing.
    """

    def __init__(self, lab, hold=None, call=lambda invoice, ask: Call("pay", invoice=invoice)):
        """The first request for the turn `hold`, such as `A 3`, is kept waiting."""
        self.hold, self.asked, self._held_turn, self._call = Hold(), Counter(), hold, call
        self.stored = {}
        lab.model.script = self

    def __call__(self, ask):
        history = json.dumps(ask.body.get("messages") or ask.body["input"])
        if not (prompts := re.findall(r"Invoices ([\w+ ]+)\.", history)) or not ask.tools:
            return Say("A side request.")
        replies, own = prompts[-1].split(), history[history.rindex(f"Invoices {prompts[-1]}.") :]
        done = sum(bool(re.search(rf"invoice\W+{reply.split('+')[0]}\b|pay {reply}\b", own)) for reply in replies)
        self.asked[turn := f"{replies[0][0]} {done + 1}"] += 1
        if turn == self._held_turn and self.asked[turn] == 1:
            self.hold()
        if done < len(replies):
            return [Say("Paying. "), *(self._call(invoice, ask) for invoice in replies[done].split("+"))]
        return Say(" ".join(dict.fromkeys(re.findall(r"receipt-\w+|rejected", own))) + " came to 4817.25")

    def repeated(self):
        """The turns that the model was asked for more than once."""
        return [turn for turn, times in self.asked.items() if times > 1]


class Wrapped:
    """One `retinue wrap` line, which can be started again."""

    def __init__(self, lab, command, *options, stdin=""):
        self.lab, self.id, self.stdin = lab, f"wrap-{uuid.uuid4().hex[:8]}", stdin
        self.line = ["wrap", "--id", self.id, *options, "--", *command]
        self._files = {name: lab.project / f"{self.id}.{name}" for name in ("stdin", "stdout", "stderr")}

    def start(self):
        self._files["stdin"].write_text(self.stdin if isinstance(self.stdin, str) else json.dumps(self.stdin))
        streams = {name: path.open("r" if name == "stdin" else "w") for name, path in self._files.items()}
        self.process = self.lab.spawn(*self.line, **streams)
        for stream in streams.values():
            stream.close()
        return self

    def until(self, condition):
        until(lambda: condition() or self.process.poll() is not None, timeout=240)
        assert self.process.poll() is None, self.stdout + self.stderr

    def reviews(self, count=1):
        self.until(lambda: "waits for a review" in self.stderr and len(self.lab.do.reviews(self.id)) >= count)
        return self.lab.do.reviews(self.id)

    def kill_when(self, condition):
        """`kill -9`, which takes the program along."""
        self.until(condition)
        self.process.kill()
        self.process.wait()
        return self

    def output(self, status=0):
        assert self.process.wait(240) == status, self.stdout + self.stderr
        return self.stdout.strip()

    @property
    def stdout(self):
        return self._files["stdout"].read_text()

    @property
    def stderr(self):
        return self._files["stderr"].read_text()
