"""The one step that `why` repeats: given a place that holds a value, the earlier places it can have come from."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from retinue.inspection import messages
from retinue.inspection.bodies import BodyAtWork, body_of
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.matching import Hit, Needle
from retinue.inspection.places import PlaceFinder, ValueLocation
from retinue.inspection.views import Message
from retinue.storage.queries.views import NumberedCall, TaskOutline
from retinue.storage.threads import place_of
from retinue.types.specs import GROUP_KINDS, MODEL_LED_KINDS
from retinue.types.values import Json, as_text

_MAX_RANKED = 200
_TURN = re.compile(r"(?P<conversation>.*?)turn\.(?P<turn>\d+)")


class SourceFinder:
    """Finds the sources of one needle, one step back at a time.

    With `quick`, of all the outputs that a team may have taken the needle from, it gives only the earliest.
    """

    def __init__(self, execution: ExecutionReader, finder: PlaceFinder, needle: Needle, *, quick: bool = False) -> None:
        self._execution, self._finder, self._needle, self._quick = execution, finder, needle, quick
        self._snapshots = execution.snapshots
        self._children: dict[str, list[TaskOutline]] = {}
        self._output_places: dict[str, list[ValueLocation]] = {}
        self._call_places: dict[int, ValueLocation | None] = {}

    async def sources_of(self, place: ValueLocation) -> list[ValueLocation]:
        """The places that the value can have come from, the likeliest first. None, where it entered the run."""
        task, call = place.task, place.call
        await self._execution.load([task])
        match place.kind:
            case "input" if task.parent_id and self._execution.by_id[task.parent_id].kind in GROUP_KINDS:
                return await self._of_team_value(task, place)
            case "input" if task.parent_id:
                return await self._of_child_input(task, place.hit)
            case "output" if task.kind in GROUP_KINDS and not task.review:  # a group's only review is a fork's output
                return await self._of_team_value(task, place)
            case "output":
                return await self._of_output(task, place.hit)
            case "artifact" if call and not place.written:
                return await self.writers(call.name, call.result, place.hit)
            case "artifact" | "delegation":
                return await self._of_subagent_value(task, call, place.hit)
            case "tool" if call:
                return await self._of_tool_result(task, call)
            case "model" if call:
                return await self._of_model_answer(task, call)
        return []

    async def writers(self, name: str, content: str | None, hit: Hit) -> list[ValueLocation]:
        """The call that wrote that content to an artifact, or the input file that held it."""
        for artifact in await self._finder.artifacts():
            if (artifact.name, artifact.content) == (name, content):
                task = self._execution.by_id[artifact.task_id]
                for call in await self._execution.journal(task):
                    if (call.kind, call.name, call.request_hash) == ("write", name, content):
                        reason = self._snapshots.unmasked(call.reasoning)
                        return [
                            ValueLocation("artifact", task, hit, "written to {name}", call, True, name, None, reason)
                        ]
                return [ValueLocation("file", task, hit, "the file {name}, given as input", name=name)]
        return []

    def _find(self, value: Json) -> Hit | None:
        return self._finder.find(self._needle, value)

    def _in_input(self, task: TaskOutline) -> list[ValueLocation]:
        return self._finder.in_tasks(self._needle, [task], "input")

    def _in_calls(self, task: TaskOutline, calls: list[NumberedCall], *kinds: str) -> list[ValueLocation]:
        """The calls of those kinds that hold the value, the latest first."""
        calls = [call for call in reversed(calls) if call.kind in kinds]
        for call in calls:
            if call.n not in self._call_places:
                self._call_places[call.n] = self._finder.in_call(self._needle, task, call)
        return [place for call in calls if (place := self._call_places[call.n])]

    async def _likely_children(self, parent: TaskOutline) -> list[TaskOutline]:
        if parent.task_id not in self._children:
            self._children[parent.task_id] = await self._finder.likely_children(self._needle, parent)
        return self._children[parent.task_id]

    def _in_outputs(self, tasks: Iterable[TaskOutline]) -> Iterator[ValueLocation]:
        """Each output is masked and searched only when its turn comes, since thousands may hold the value."""
        for task in tasks:
            if task.task_id not in self._output_places:
                self._output_places[task.task_id] = self._finder.in_tasks(self._needle, [task], "output")
            yield from self._output_places[task.task_id]

    async def _in_delegations(self, task: TaskOutline, calls: list[NumberedCall]) -> list[tuple[ValueLocation, int]]:
        """The outputs of the children that those calls created, each with the attempt that asked for it."""
        attempts = {messages.child_key(self._snapshots, task, call): call.attempt for call in calls}
        outputs = self._in_outputs(await self._likely_children(task))
        return [(place, attempts[place.task.key]) for place in outputs if place.task.key in attempts]

    async def _in_feedback(self, task: TaskOutline, *, edits: bool = False) -> list[ValueLocation]:
        """In reviewers' reasons, and with `edits` in the arguments that they changed, of which a model may be told."""
        places = []
        for review in await self._execution.decided_reviews(task):
            answer = review.answer
            if answer["decision"] in ("revise", "reject"):
                hit, description = self._find(answer["reason"]), "in the feedback of {name}"
            else:
                is_told = edits and review.kind == "tool" and answer["edited"]
                hit, description = self._find(answer["output"]) if is_told else None, "edited in by {name}"
            if hit and not self._find(review.proposal):  # otherwise the reviewer only quoted it
                places.append(_reviewer_place(task, hit, description, answer))
        return places

    def _in_hints(self, task: TaskOutline, calls: list[NumberedCall]) -> list[ValueLocation]:
        hints = [(call, self._snapshots.unmasked(call.result)) for call in calls if call.kind == "hint"]
        return [
            ValueLocation("review", task, hit, "in a hint from {name}", call, name=hint["by"] or "a person")
            for call, hint in hints
            if (hit := self._find(hint["text"]))
        ]

    async def _of_team_value(self, task: TaskOutline, place: ValueLocation) -> list[ValueLocation]:
        """For what a team or a group itself put together: its output, or the input of one of its own tasks."""
        is_output = place.kind == "output"
        digest = task.output if is_output else task.input
        body = await body_of(self._execution, task if is_output else self._execution.by_id[task.parent_id or ""])
        owner, template = body.tasks[-1], body.template(None if is_output else task)
        await self._snapshots.load(above.input for above in body.tasks)
        earlier = await self._early_sources(task, body) if is_output and self._quick else []
        earlier = earlier or [
            child
            for above in body.tasks
            for child in await self._likely_children(above)
            if (is_output and above is task) or (child.ended_at and child.ended_at <= task.created_at)
            if body.may_use(None if is_output else task, child)
        ]
        team_input = self._in_input(owner)
        uses_input = template is None or bool(re.search(r"\binput\b", as_text(template)))
        given = [found for group in body.tasks[:-1] for found in self._in_input(group)][:1]
        given = (given if re.search(r"\bitem\b", as_text(template)) else []) + (team_input if uses_input else [])
        if passed_whole := [found for found in given if found.task.input == digest]:
            return passed_whole
        if passed_whole := list(self._in_outputs(child for child in earlier if child.output == digest)):
            return passed_whole
        # The tasks of one fan-out may end before the last is created, though it takes nothing from them.
        is_loop = body.tasks[0].kind == "loop"
        others = [child for child in earlier if is_output or is_loop or child.agent != task.agent]
        sources = list(islice(self._in_outputs(reversed(others)), 1) if self._quick else self._in_outputs(others))
        sources[:_MAX_RANKED] = sorted(sources[:_MAX_RANKED], key=lambda output: -place.hit.shared_words(output.hit))
        sources += given
        if template is None or re.search(r"\bprevious\b", as_text(template)):
            sources += await self._in_previous_run()
        if hit := self._find(template):
            sources.append(ValueLocation("definition", owner, Hit(hit.excerpt), "written in the team's file"))
        fields = (body.team.get("input") or {}).get("properties", {}).values()
        defaults = [field.get("default") for field in fields if isinstance(field, dict)]
        if not (sources or team_input) and (hit := self._find(defaults)):
            sources.append(ValueLocation("definition", owner, Hit(hit.excerpt), "a default of the team's input"))
        by_code = ValueLocation("code", owner, place.hit, "put in by the team's own code")
        return sources or team_input or list(self._in_outputs(earlier)) or [by_code]

    async def _early_sources(self, task: TaskOutline, body: BodyAtWork) -> list[TaskOutline]:
        """The first of a team's tasks, if they can explain its output. That spares reading all of a wide run's."""
        if len(body.tasks) > 1:  # a group may also take from the steps around it
            return []
        children = await self._finder.likely_children(self._needle, task, early=True)
        usable = [child for child in children if body.may_use(None, child)]
        return usable if any(self._in_outputs(reversed(usable))) else []

    async def _in_previous_run(self) -> list[ValueLocation]:
        root = self._execution.root
        place = await place_of(self._execution.reader, root.task_id)
        if not (place and (hit := self._find(await self._execution.unmasked(place.output)))):
            return []
        return [ValueLocation("memory", root, hit, "the output of run {name}", name=place.previous_run)]

    async def _of_child_input(self, child: TaskOutline, hit: Hit) -> list[ValueLocation]:
        assert child.parent_id
        parent = self._execution.by_id[child.parent_id]
        for call in await self._execution.journal(parent):
            if call.arguments == child.input and messages.child_key(self._snapshots, parent, call) == child.key:
                reason = self._snapshots.unmasked(call.reasoning)
                return [
                    ValueLocation("delegation", parent, hit, "handed to {name}", call, name=call.name, reasoning=reason)
                ]
        return []

    async def _of_output(self, task: TaskOutline, hit: Hit) -> list[ValueLocation]:
        answer = self._snapshots.unmasked(task.review)
        if answer and answer.get("edited"):
            reviews = await self._execution.decided_reviews(task)
            proposals = [review.proposal for review in reviews if review.kind == "output"]
            if not (proposals and self._find(proposals[-1])):
                how = "given to the fork by {name}" if answer.get("channel") == "fork" else "edited in by {name}"
                return [_reviewer_place(task, hit, how, answer)]
        return await self._of_subagent_value(task, None, hit)

    async def _of_subagent_value(self, task: TaskOutline, call: NumberedCall | None, hit: Hit) -> list[ValueLocation]:
        """For what a subagent produced: the arguments of `call`, or with no call its output."""
        journal = await self._execution.journal(task)
        before = [other for other in journal if call is None or other.n < call.n]
        if call and call.kind == "tool" and (turn := _TURN.match(call.position)):
            requesting_turn = [other for other in journal if other.position == turn[0]]
            if sources := self._in_calls(task, requesting_turn, "model"):
                return sources
        if task.kind in MODEL_LED_KINDS and (sources := self._in_calls(task, before, "model")):
            return sources[:1]

        children = await self._in_delegations(task, before)
        # Children that one attempt asked for together know nothing of each other.
        sibling_attempt = call.attempt if call and call.kind == "delegate" else None
        finished = [place for place, attempt in children if attempt != sibling_attempt]
        sources = self._in_calls(task, before, "model", "tool", "read") + finished
        digest = call.arguments if call else task.output
        if passed_whole := [s for s in sources if digest == (s.call.result if s.call else s.task.output)]:
            return passed_whole
        sources += self._in_input(task) + await self._in_feedback(task)
        if command := self._find((self._snapshots.unmasked(task.definition) or {}).get("command")):
            sources.append(ValueLocation("definition", task, command, "written in its command"))
        taken_over = [place for place, attempt in children if not attempt]
        return sources or taken_over or [ValueLocation("code", task, hit, "put in by its own code")]

    async def _of_tool_result(self, task: TaskOutline, call: NumberedCall) -> list[ValueLocation]:
        """A tool is not the origin of what it was given, in this call or in an earlier one that may have stored it."""
        arguments, result = self._snapshots.unmasked(call.arguments), self._snapshots.unmasked(call.result)
        for review in await self._execution.decided_reviews(task):
            answer = review.answer
            supplied = answer["edited"] and answer["output"] == (arguments if review.kind == "tool" else result)
            is_new = review.tool == call.name and supplied and not self._find(review.proposal)
            if is_new and (hit := self._find(answer["output"])):
                how = "answered by {name}" if review.kind == "question" else "edited in by {name}"
                return [_reviewer_place(task, hit, how, answer)]
        if hit := self._find(arguments):
            return await self._of_subagent_value(task, call, hit)
        for effect, hit in await self._finder.in_effect_calls(self._needle):
            if effect.started_at < call.started_at:
                caller = self._execution.by_id[effect.task_id]
                for stored in await self._execution.journal(caller):
                    if stored.n == effect.n:
                        return [
                            ValueLocation("tool", caller, hit, "given to the tool {name}", stored, name=stored.name)
                        ]
        return []

    async def _of_model_answer(self, task: TaskOutline, call: NumberedCall) -> list[ValueLocation]:
        """After a compaction the model had the summary in place of the older turns, so the way back is through it."""
        journal, turn = await self._execution.journal(task), _TURN.match(call.position)
        assert turn
        earlier = [
            other
            for other in journal
            if other.kind == "model" and (at := _TURN.match(other.position))
            if at["conversation"] == turn["conversation"] and int(at["turn"]) <= int(turn["turn"])
        ]
        summaries = [other for other in earlier if messages.compacted_turns(self._snapshots, other)]
        turns = [other for other in earlier if other not in summaries]
        if count := messages.compacted_turns(self._snapshots, call):
            # The results of the last compacted turn's tools are in the request of the turn after it.
            return (
                await self._in_requests(task, call, turns[: count + 1])
                or self._in_calls(task, turns[:count], "model")[-1:]
                or self._in_calls(task, summaries[: summaries.index(call)], "model")[-1:]
            )
        if summary := self._in_calls(task, summaries[-1:], "model"):
            count = messages.compacted_turns(self._snapshots, summaries[-1]) or 0
            return await self._in_requests(task, call, [*turns[:1], *turns[count + 1 :]]) or summary
        return await self._in_requests(task, call, turns) or self._in_calls(task, turns[:-1], "model")[-1:]

    async def _in_requests(
        self, task: TaskOutline, call: NumberedCall, conversation: list[NumberedCall]
    ) -> list[ValueLocation]:
        """Only what reached the model counts: not the pages it skipped, nor the end of a result that was cut."""
        journal, turn = await self._execution.journal(task), _TURN.match(call.position)
        assert turn
        before = [other for other in journal if other.n < call.n]
        sources: list[ValueLocation] = []
        tool_requests: list[Message] = []
        in_a_result = False
        for model_call in conversation:
            reads = iter([request.content for request in tool_requests if request.tool == "read"])
            for message in messages.request_messages(self._snapshots, model_call):
                arguments = next(reads, None) if message.tool == "read" else None
                if message.role == "retry" or not (hit := self._find(message.content)):
                    continue
                if message.role in ("instructions", "system"):
                    sources.append(ValueLocation("definition", task, hit, "written in its instructions"))
                elif message.role == "hint":
                    sources += self._in_hints(task, before)
                elif message.role == "user" and turn["conversation"]:  # a prompt that the subagent's code wrote
                    sources += await self._of_subagent_value(task, model_call, hit)
                elif message.role == "user":
                    if model_call is conversation[0]:  # the only calls before it are those that read attachments
                        attached = [other for other in before if other.n < model_call.n]
                        sources += self._in_calls(task, attached, "read", "tool") + self._in_input(task)
                    else:
                        sources += await self._in_feedback(task, edits=True)
                elif read := _artifact_read(before, arguments):
                    reason = self._snapshots.unmasked(read.reasoning)
                    sources.append(
                        ValueLocation(
                            "artifact", task, hit, "read from {name}", read, False, read.name, arguments, reason
                        )
                    )
                else:
                    in_a_result = True
            tool_requests = [m for m in messages.response_messages(self._snapshots, model_call) if m.role == "call"]
        sources.reverse()  # what the model saw last is likeliest
        if in_a_result:
            children = [place for place, _ in await self._in_delegations(task, before)]
            sources[:0] = children + self._in_calls(task, before, "tool")
        sources += self._in_calls(task, list(filter(messages.is_memory, before)), "tool")
        for message in messages.response_messages(self._snapshots, call):
            if message.role == "tool" and (hit := self._find(message.content)):
                return [
                    *sources,
                    ValueLocation("tool", task, hit, "result of the provider's tool {name}", name=message.tool),
                ]
        return sources


def _artifact_read(calls: list[NumberedCall], arguments: Json) -> NumberedCall | None:
    """The read of an artifact that served a call of the built-in `read` with those arguments."""
    path = arguments.get("path") if isinstance(arguments, dict) else None
    return next((call for call in reversed(calls) if (call.kind, call.name) == ("read", path) and call.result), None)


def _reviewer_place(task: TaskOutline, hit: Hit, description: str, answer: dict[str, Json]) -> ValueLocation:
    return ValueLocation(
        "review", task, hit, description, name=answer.get("by") or "a reviewer", reasoning=answer.get("reason")
    )
