"""Prints one task, attempt by attempt."""

from collections import defaultdict

from retinue.cli import output
from retinue.cli.diffs import print_changes
from retinue.inspection.formatting import own_frames
from retinue.inspection.views import CallView, ReviewView, TaskDetail
from retinue.inspection.waits import describe_wait
from retinue.types.inline import with_labels
from retinue.types.values import Json, as_text

_MAX_VALUE_CHARS = 2000
_ANSWER_ACCEPTED = "Final result processed."
_MAX_DIFF_LINES = 60
_ROLE_LABELS = {"assistant": "answer", "thinking": "thinking", "user": "prompt", "retry": "objection"}


def print_task(task: TaskDetail, *, full: bool) -> None:
    """Prints all that the task saw and did. Without `full`, long values are shortened."""
    _TaskPrinter(task, full).print()


class _TaskPrinter:
    def __init__(self, task: TaskDetail, full: bool) -> None:
        self._task, self._full = task, full
        self._shown = {as_text(task.input), as_text(task.instructions)}
        """The values that were printed already, and are not repeated where they go to the model."""

    def _print_field(self, label: str, value: Json, indent: int = 2, style: str = "") -> None:
        if value is None:
            return
        value = with_labels(value)
        text = short if len(short := as_text(value)) <= 100 else output.readable(value)
        if len(text) > _MAX_VALUE_CHARS and not self._full:
            text = f"{text[:_MAX_VALUE_CHARS]}… ({len(text) - _MAX_VALUE_CHARS:,} more characters with --full)"
        output.labelled(label, text or '""', indent=indent, style=style)

    def print(self) -> None:
        task = self._task
        facts = filter(None, [output.elapsed(task.started_at, task.ended_at), output.spend(task.usage)])
        output.print_line((task.key, "bold"), "  ", output.status_text(task.status), "  ", "  ".join(facts))
        self._print_field("run", task.run_id + f", revision {task.revision}" * (task.revision > 1))
        self._print_field("subagent", f"{task.agent} ({task.kind}, version {task.version[:8]})")
        self._print_field("reused from", task.reused_from)
        self._print_field("given by", task.supplied_by)
        self._print_field("content", "forgotten" if task.forgotten else None)
        self._print_field("asked for", task.reason, style="italic")
        self._print_field("tools", ", ".join(task.tools) or None)
        self._print_field("instructions", task.instructions)
        self._print_field("input", task.input)

        calls: dict[int, list[CallView]] = defaultdict(list)
        for call in task.calls:
            calls[call.attempt].append(call)
        if calls[0]:
            output.print_line("\n", ("Taken over from earlier work", "bold"))
            self._calls(calls[0])
        for attempt in task.attempts:
            took = output.elapsed(attempt.started_at, attempt.ended_at)
            output.print_line(
                "\n", (f"Attempt {attempt.number}  ", "bold"), output.status_text(attempt.status), f"  {took}"
            )
            self._calls(calls[attempt.number])
            if attempt.error not in (task.error, *(call.error for call in calls[attempt.number][-1:])):
                self._print_field("error", attempt.error, style="red")
        for wait in task.waits:
            self._print_field("now", describe_wait(wait), style="magenta")
        for review in task.reviews:
            self._review(review)
        for hint in task.hints:
            if not hint.delivered:
                fate = "came too late" if task.ended_at else "waits for the next model call"
                output.print_line("\n", (f"Hint from {hint.by or 'a person'}", "bold"), f"  {fate}")
                self._print_field("text", hint.text)

        if task.ended_at and not task.forgotten:
            output.print_line("\n", ("Result", "bold"))
            self._print_field("output", "null" if task.status == "succeeded" and task.output is None else task.output)
            self._print_field("reasoning", task.reasoning, style="italic")
            self._print_field("confidence", task.confidence)
            self._print_field("error", task.error, style="red")
            if task.traceback:
                self._print_field("traceback", task.traceback if self._full else own_frames(task.traceback) or None)

    def _calls(self, calls: list[CallView]) -> None:
        for call in calls:
            took = output.elapsed(call.started_at, call.ended_at) if call.kind in ("model", "tool") else ""
            facts = [took if call.ended_at else "no result", output.spend(call.usage), call.child_key]
            if call.kind == "tool" and call.messages:
                output.print_line("  remembered from run ", (call.arguments["run_id"], "cyan"))
                self._conversation(call)
                continue
            kind = f"compaction of {output.counted(turns, 'turn')} by" if (turns := call.compacted_turns) else call.kind
            kind, name = ("hint from", call.name or "a person") if kind == "hint" else (kind, call.name)
            output.print_line(f"  {kind} ", (name, "cyan"), "  ", ("  ".join(filter(None, facts)), "dim"))
            if call.kind == "model":
                self._conversation(call)
            elif call.kind == "hint":
                self._print_field("text", call.result, 4)
            else:
                self._print_field("because", call.reasoning, 4, "italic")
                if call.kind not in ("read", "write"):
                    self._print_field("input" if call.kind == "delegate" else "arguments", call.arguments, 4)
                self._print_field("content" if call.kind in ("read", "write") else "result", call.result, 4)
                self._shown.add(as_text(call.result))
            if origin := call.replayed:
                self._print_field("replayed", f"from {output.earlier_call(origin)}. The tool did not run.", 4, "yellow")
                self._print_field("called with", None if origin.arguments == call.arguments else origin.arguments, 4)
            print_changes(call.changes, 4, None if self._full else _MAX_DIFF_LINES)
            self._print_field("stderr", call.stderr, 4)
            self._print_field("error", call.error, 4, "red")

    def _conversation(self, call: CallView) -> None:
        for message in call.messages:
            content, role = message.content, message.role
            if role == "call" and (message.tool or "").startswith("final_result"):
                self._print_field("answer", content, 4)
            elif role == "call":
                given = (
                    {k: v for k, v in content.items() if k != "call_reason"} if isinstance(content, dict) else content
                )
                self._print_field("calls", f"{message.tool} {output.one_line(given, 200)}", 4)
            elif role == "hint":
                self._print_field("got", "the hint, as above", 4, "dim")
            elif role == "tool" and content == _ANSWER_ACCEPTED:
                continue
            elif role == "tool":
                again = as_text(content) in self._shown
                self._print_field("got", f"the result of {message.tool}" + (", as above" if again else ":"), 4, "dim")
                self._print_field("", None if again else content, 4)
            elif role in ("assistant", "thinking", "summary") or as_text(content) not in self._shown:
                self._print_field(_ROLE_LABELS.get(role, role), content, 4)

    def _review(self, review: ReviewView) -> None:
        output.print_line("\n", (f"Review {review.review_id}", "bold"), f"  {output.review_outcome(review)}")
        self._print_field("question", review.question)
        self._print_field("proposal", review.proposal)
        print_changes(review.changes, 2, None if self._full else _MAX_DIFF_LINES)
        self._print_field(output.given_label(review), review.output)
        for call in review.earlier:
            self._print_field("earlier", output.earlier_call(call))
            self._print_field("", call.arguments)
        self._print_field("because", review.reason, style="italic")
