"""Makes a random family of runs, answers its reviews as a person who can see the books would, and judges the result.

The judge knows nothing of the ledger. An invoice's number says which act a call really is, and the tools' own log says
what has happened.
"""

import json
import random
from collections import Counter
from dataclasses import dataclass, field

from lab import until

from retinue import RetinueError
from retinue.testing import Call, Reply

NUMBERS = "ABCD"
SHAPES = {
    "a tool step for each": """
        steps:
          - {id: open, tool: open_books}
          - {id: post, after: open, tool: TOOL, for_each: "${{ input.invoices }}"}
    """,
    "an agent for each": """
        agents: [{name: clerk, tools: [TOOL], max_retries: 0, review: always}]
        steps:
          - {id: open, tool: open_books}
          - {id: post, after: open, agent: clerk, for_each: "${{ input.invoices }}", input: ["${{ item }}"]}
        output: "${{ steps.post | join(' ') }}"
    """,
    "one agent for all": """
        agents: [{name: clerk, tools: [TOOL], max_retries: 0, review: always}]
        steps:
          - {id: open, tool: open_books}
          - {id: post, after: open, agent: clerk, input: "${{ input.invoices }}"}
    """,
    "a lead who delegates": """
        agents:
          - {name: lead, instructions: lead, delegates: [clerk], max_retries: 0, review: always}
          - {name: clerk, tools: [TOOL], max_retries: 0}
        steps:
          - {id: open, tool: open_books}
          - {id: post, after: open, agent: lead, input: "${{ input.invoices }}"}
    """,
}
FAULTS = ("early", "decline", "raise", "hold", "crash-before", "crash-after")
"""See `activities/books.py`. A run is cancelled while its tool is held."""


def script(ask):
    """Posts or delegates all invoices, and answers with the receipts. Asked to revise, it does it all over."""
    if ask.turn % 2 == 0:
        return " ".join(ask.news) if all(" " not in news and "#" in news for news in ask.news) else Reply(400)
    if ask.instructions == "lead":
        return [Call("delegate", agent="clerk", input=json.dumps([invoice])) for invoice in json.loads(ask.prompt)]
    tool = next(name for name in ask.tools if name.startswith("post"))
    return [Call(tool, **invoice, memo=ask.instructions) for invoice in json.loads(ask.prompt)]


@dataclass
class Run:
    """What a run was given."""

    id: str
    totals: dict[str, int]
    """By number, in the order of the list."""
    wording: str = ""


@dataclass
class Family:
    """The seed chooses all that the user does. The shape, the use of keys and the first fault cycle with it."""

    lab: object
    seed: int
    runs: list[Run] = field(default_factory=list)
    story: list[str] = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)
    finished: set = field(default_factory=set)
    """The jobs that have succeeded. A job is all that the task which posts an invoice was given."""
    may_have_acted: set = field(default_factory=set)
    revised: set = field(default_factory=set)
    marked: set = field(default_factory=set)
    """Jobs with a `fail` mark that nobody has answered."""
    redone: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.random, self.book = random.Random(self.seed), f"book{self.seed}"
        self.shape = list(SHAPES)[self.seed % len(SHAPES)]
        self.keyed = self.seed // len(SHAPES) % 3 == 2
        self.team = self.lab.team(SHAPES[self.shape].replace("TOOL", "post_by_number" if self.keyed else "post"))

    def live(self, moves, crashes):
        """`crashes()` counts the deaths of the worker, which all families share."""
        self.crashes = crashes
        try:
            self.play([self.start], (*FAULTS, None)[self.seed % 7])  # a first run is sure to call its tools
            for _ in range(moves):
                self.play(
                    self.random.choice([[self.rerun], [self.fork], [self.fork], [self.fork, self.fork], [self.fail]])
                )
        except AssertionError as error:
            about = f"Seed {self.seed}, {self.shape}, {'with' if self.keyed else 'no'} key"
            raise AssertionError("\n".join([f"{about}: {error}", *self.story])) from None
        return self.seen

    def start(self):
        run = self.add(dict.fromkeys(self.random.sample(NUMBERS, 2), 1))
        self.lab.start(self.team, self.input(run), id=run.id)
        return run

    def rerun(self, run=None):
        run = run or self.random.choice(self.runs)
        self.tell("rerun", run.id)
        self.lab.do.rerun(run.id)
        return run

    def fork(self):
        origin = self.random.choice(self.settled)
        items, wording = list(origin.totals.items()), origin.wording
        for change in self.random.sample(["insert", "insert", "drop", "change", "reorder", "reword", "none"], 2):
            at, free = self.random.randrange(len(items)), [no for no in NUMBERS if no not in dict(items)]
            if change == "insert" and free:
                items.insert(at, (self.random.choice(free), 1))
            elif change == "drop" and len(items) > 1:
                del items[at]
            elif change == "change":
                items[at] = (items[at][0], items[at][1] + 1)
            elif change == "reorder":
                items.reverse()
            elif change == "reword" and self.shape != "a tool step for each":
                wording += "!"
        run = self.add(dict(items), wording)
        self.tell("fork", origin.id)
        self.lab.do.fork(origin.id, self.input(run), id=run.id, instructions={"clerk": wording} if wording else {})
        return run

    def fail(self):
        run = self.random.choice(self.runs)
        tasks = [task for task in self.lab.do.show(run.id).tasks if task.key != "open" and task.status == "succeeded"]
        if tasks:
            task = self.random.choice(tasks)
            self.tell("fail", run.id, task.key)
            self.lab.do.fail(run.id, task.key)
            if self.shape == "a tool step for each":
                self.marked.add(self.job(run, list(run.totals)[int(task.key.rpartition(".")[2])]))
        return self.rerun(self.random.choice([run, None]))

    def add(self, totals, wording=""):
        self.runs.append(Run(f"{self.book}-{len(self.runs)}", totals, wording))
        self.story.append(str(self.runs[-1]))
        return self.runs[-1]

    def input(self, run):
        invoices = [{"book": self.book, "no": no, "total": total} for no, total in run.totals.items()]
        return {"book": self.book, "invoices": invoices}

    def tell(self, what, *details):
        self.seen[what] += 1
        self.story.append(" ".join(map(str, (what, *details))))

    def job(self, run, no):
        given = (no, run.totals[no]) if self.shape.endswith("for each") else tuple(run.totals.items())
        return given, run.wording

    def jobs(self, run):
        return {self.job(run, no) for no in run.totals}

    def acts(self, no=None):
        acts = map(json.loads, self.lab.marks("books"))
        return [act for act in acts if act["book"] == self.book and no in (None, act["no"])]

    def play(self, moves, fault=None):
        """Makes the moves side by side, perhaps with a fault, and sees their runs to the end."""
        fault = fault or (self.random.choice(FAULTS) if self.random.random() < 0.35 else None)
        marks = self.lab.project / "marks"
        if fault:
            self.lab.mark(f"{self.book}-{fault}")
        self.settled, self.before, crashes = list(self.runs), self.acts(), self.crashes()
        self.revisions = int(self.random.random() < 0.3)
        self.live_runs = [move() for move in moves]
        self.seen["side by side"] += len(moves) > 1

        def ended():
            views = [self.lab.do.show(run.id) for run in self.live_runs]
            if held := (marks / f"{self.book}-held").exists():
                (marks / f"{self.book}-held").unlink()
            for run, view in zip(self.live_runs, views, strict=True):
                if held and not view.ended_at:
                    self.tell("cancel", run.id)
                    self.quietly(self.lab.do.cancel, run.id)
                for review in self.lab.do.reviews(run.id):
                    self.answer(run, review)
            return all(view.ended_at for view in views) and views

        views = until(ended, timeout=300)
        struck = bool(fault) and not (marks / f"{self.book}-{fault}").exists()
        (marks / f"{self.book}-{fault}").unlink(missing_ok=True)
        if struck:
            self.tell(fault)
        for run, view in zip(self.live_runs, views, strict=True):
            self.judge(run, view, may_fail=struck and fault in ("early", "decline", "hold"))
            new = {act["no"] for act in self.acts()[len(self.before) :]}
            unsure = struck or self.crashes() > crashes
            self.may_have_acted |= {self.job(run, no) for no in run.totals if unsure or no in new}

    def judge(self, run, view, may_fail):
        self.story.append(f"{run.id} {view.status}: {view.output or view.error}")
        for no, count in Counter(act["no"] for act in self.acts()).items():
            assert count <= 1 + self.redone[no], f"{no} was posted {count} times"
        assert may_fail or view.status == "succeeded", "it failed with no cause"
        if view.status == "succeeded":
            receipts = view.output if isinstance(view.output, list) else view.output.split()
            for no, receipt in zip(run.totals, receipts, strict=True):
                assert receipt in [act["receipt"] for act in self.acts(no)], f"{no} was skipped, and given {receipt}"
            assert not self.jobs(run) & self.marked, "a mark was passed over"
            self.finished |= self.jobs(run)

    def answer(self, run, review):
        if review.kind == "output":
            revise, self.revisions = self.revisions, 0
            if revise:
                self.tell("revise", run.id, review.task_key)
                index = review.task_key.partition(".")[2]
                self.revised |= {self.job(run, list(run.totals)[int(index)])} if index else self.jobs(run)
            return self.quietly(
                self.lab.do.decide, review.review_id, "revise" if revise else "approve", reason="Again."
            )
        no = review.proposal["no"]
        acts, redo = self.acts(no), False
        if review.kind == "unknown_effect":
            assert self.book in self.lab.marks("faults") or self.crashes(), "an outcome is unknown with no cause"
        elif "marked as wrong" in review.question:
            assert self.seen["fail"], "nothing was marked"
            redo = self.random.random() < 0.5
        else:
            self.check_doubt(run, no, review)
        decision = "happened" if acts and not redo else "retry" if review.kind == "unknown_effect" else "approve"
        self.tell(decision, run.id, no, review.question)
        self.redone[no] += redo
        if "marked as wrong" in review.question:
            self.marked = {job for job in self.marked if job[0][0] != no}
        output = {"output": acts[-1]["receipt"]} if decision == "happened" else {}
        return self.quietly(self.lab.do.decide, review.review_id, decision, **output)

    def check_doubt(self, run, no, review):
        """A sure case must not be asked about, and the reviewer must be shown the act that the call repeats."""
        job, others = self.job(run, no), [other for other in self.live_runs if other is not run]
        assert not self.keyed, f"{no} has a key, and was asked about"
        if job not in self.revised:
            assert job not in self.finished, f"{no} is surely done, and was asked about"
            strangers = self.may_have_acted.union(*map(self.jobs, others)) - self.jobs(run)
            assert strangers or self.acts(no), f"{no} is surely new, and was asked about"
        shown = [call.arguments["no"] for call in review.earlier]
        if any(act["no"] == no for act in self.before) and review.earlier_count <= len(shown):
            assert no in shown, f"the reviewer of {no} was shown only {shown}"

    def quietly(self, action, *args, **options):
        """A run may end, and withdraw its reviews, just before the action reaches it."""
        try:
            action(*args, **options)
        except RetinueError as error:
            self.story.append(f"refused: {error}")
            assert "withdrawn" in str(error) or "ended" in str(error), str(error)
