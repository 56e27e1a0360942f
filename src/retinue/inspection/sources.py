"""The one step that `why` repeats: given a place that holds a value, the earlier places it can have come from."""

import re
from typing import Any

from retinue.inspection import messages
from retinue.inspection.execution import MODEL_KINDS, Execution
from retinue.inspection.matching import Hit, Needle
from retinue.inspection.places import Finder, Place
from retinue.types.values import Json, as_text

_RANKED = 200
_TURN = re.compile(r"(?P<conversation>.*?)turn\.(?P<turn>\d+)")


class Sources:
    def __init__(self, execution: Execution, finder: Finder, needle: Needle) -> None:
        self._execution, self._finder, self._needle = execution, finder, needle
        self._lens = execution.lens
        self._outputs: dict[str, list[Place]] = {}
        self._hits: dict[int, Place | None] = {}

    async def of(self, place: Place) -> list[Place]:
        """Empty where the value entered the run."""
        task, call = place.task, place.call
        await self._execution.load([task])
        match place.kind:
            case "input" if task["depth"] > 1:
                return await self._delegation(task, place.hit)
            case "input" | "output" if task["depth"] == (place.kind == "input"):
                return await self._from_team(task, place)
            case "output":
                return await self._output(task, place.hit)
            case "artifact" if not place.written:
                return await self.writers(call["name"], call["result"], place.hit)
            case "artifact" | "delegation":
                return await self._made(task, call, place.hit)
            case "tool" if call:
                return await self._tool(task, call)
            case "model":
                return await self._model(task, call)
        return []

    def _find(self, value: Json) -> Hit | None:
        return self._finder.find(self._needle, value)

    def _in_calls(self, task: Any, calls: list[Any], *kinds: str) -> list[Place]:
        """The latest first."""
        calls = [call for call in reversed(calls) if call["kind"] in kinds]
        for call in calls:
            if call["n"] not in self._hits:
                self._hits[call["n"]] = self._finder.in_call(self._needle, task, call)
        return [place for call in calls if (place := self._hits[call["n"]])]

    async def _from_team(self, task: Any, place: Place) -> list[Place]:
        """For what the team itself put together: the run's output, or the input of one of its own tasks."""
        root, is_output = self._execution.root, place.kind == "output"
        team = await self._execution.value(root["definition"]) or {}
        await self._lens.load([root["input"]])
        earlier = [one for one in await self._below(root) if is_output or one.task["ended_at"] <= task["created_at"]]
        given, template = self._finder.in_tasks(self._needle, [root], "input"), None
        step = next((step for step in team.get("steps", ()) if step["id"] == task["step"]), None)
        if step or (is_output and team.get("steps")):
            template = [step.get("input"), step.get("for_each")] if step else team.get("output")
            needs = step.get("needs", ()) if step else team.get("output_needs", ())
            earlier = [one for one in earlier if one.task["step"] in needs]
        uses_input = template is None or bool(re.search(r"\binput\b", as_text(template)))
        if given and uses_input and root["input"] == task[place.kind]:
            return given
        if same := [one for one in earlier if one.task["output"] == task[place.kind]]:
            return same
        # The tasks of one fan-out may end before the last is created, though it takes nothing from them.
        found = [one for one in earlier if is_output or one.task["agent"] != task["agent"]]
        found[:_RANKED] = sorted(found[:_RANKED], key=lambda one: -place.hit.likeness(one.hit))
        found += given if uses_input else []
        if hit := self._find(template):
            found.append(Place("definition", root, Hit(hit.excerpt), "written in the team's file"))
        fields = (team.get("input") or {}).get("properties", {}).values()
        if not (found or given) and (
            hit := self._find([one.get("default") for one in fields if isinstance(one, dict)])
        ):
            found.append(Place("definition", root, Hit(hit.excerpt), "a default of the team's input"))
        return found or given or earlier or [Place("code", root, place.hit, "put in by the team's own code")]

    async def _below(self, parent: Any) -> list[Place]:
        if parent["task_id"] not in self._outputs:
            self._outputs[parent["task_id"]] = await self._finder.outputs_below(self._needle, parent)
        return self._outputs[parent["task_id"]]

    async def _delegation(self, child: Any, hit: Hit) -> list[Place]:
        parent = self._execution.by_id[child["parent_id"]]
        for call in await self._execution.journal(parent):
            if call["arguments"] == child["input"] and messages.child_key(self._lens, parent, call) == child["key"]:
                reason = self._lens.true(call["reasoning"])
                return [Place("delegation", parent, hit, "handed to {name}", call, name=call["name"], reasoning=reason)]
        return []

    async def _output(self, task: Any, hit: Hit) -> list[Place]:
        answer = self._lens.true(task["review"])
        if answer and answer.get("edited"):
            proposals = [one.proposal for one in await self._execution.verdicts(task) if one.kind == "output"]
            if not (proposals and self._find(proposals[-1])):
                how = "given with `fork --output`" if answer.get("channel") == "fork" else "edited in by {name}"
                return [_by_reviewer(task, hit, how, answer)]
        return await self._made(task, None, hit)

    async def _made(self, task: Any, call: Any, hit: Hit) -> list[Place]:
        """For what the subagent put out: the arguments of `call`, or with none its output."""
        journal = await self._execution.journal(task)
        before = [other for other in journal if call is None or other["n"] < call["n"]]
        if call and call["kind"] == "tool" and (turn := _TURN.match(call["position"])):
            asked = [other for other in journal if other["position"] == turn[0]]
            if found := self._in_calls(task, asked, "model"):
                return found
        if task["kind"] in MODEL_KINDS and (found := self._in_calls(task, before, "model")):
            return found[:1]

        children = await self._results(task, before)
        # Children that were asked for together know nothing of each other.
        together = bool(call and call["kind"] == "delegate")
        done = [place for place, attempt in children if not (together and attempt == call["attempt"])]
        found = self._in_calls(task, before, "model", "tool", "read") + done
        made = call["arguments"] if call else task["output"]
        if whole := [
            place for place in found if made == (place.call["result"] if place.call else place.task["output"])
        ]:
            return whole
        found += self._finder.in_tasks(self._needle, [task], "input") + await self._feedback(task)
        if command := self._find((self._lens.true(task["definition"]) or {}).get("command")):
            found.append(Place("definition", task, command, "written in its command"))
        rest = [place for place, attempt in children if not attempt]
        return found or rest or [Place("code", task, hit, "put in by its own code")]

    async def _results(self, task: Any, calls: list[Any]) -> list[tuple[Place, int]]:
        """The outputs of the children of those calls, each with the attempt that asked for it."""
        asked = {messages.child_key(self._lens, task, call): call["attempt"] for call in calls}
        return [(place, asked[place.task["key"]]) for place in await self._below(task) if place.task["key"] in asked]

    async def _feedback(self, task: Any) -> list[Place]:
        return [
            _by_reviewer(task, hit, "in the feedback of {name}", one.answer)
            for one in await self._execution.verdicts(task)
            if one.answer["decision"] in ("revise", "reject") and (hit := self._find(one.answer["reason"]))
            if not self._find(one.proposal)  # or else the reviewer only quoted it
        ]

    async def _tool(self, task: Any, call: Any) -> list[Place]:
        """A tool is no source of what it was given, in this call or in an earlier one that may have stored it."""
        arguments, result = self._lens.true(call["arguments"]), self._lens.true(call["result"])
        for one in await self._execution.verdicts(task):
            supplied = one.answer["edited"] and one.answer["output"] == (arguments if one.kind == "tool" else result)
            if one.tool == call["name"] and supplied and not self._find(one.proposal):  # noqa: SIM102
                if hit := self._find(one.answer["output"]):
                    return [_by_reviewer(task, hit, "edited in by {name}", one.answer)]
        if hit := self._find(arguments):
            return await self._made(task, call, hit)
        effects = await self._finder.rows("questions.effects")
        for effect, hit in await self._finder.among(self._needle, effects, "arguments"):
            if effect["started_at"] < call["started_at"]:
                giver = self._execution.by_id[effect["task_id"]]
                for given in await self._execution.journal(giver):
                    if given["n"] == effect["n"]:
                        return [Place("tool", giver, hit, "given to the tool {name}", given, name=given["name"])]
        return []

    async def _model(self, task: Any, call: Any) -> list[Place]:
        """Only what reached the model counts: not the pages it skipped, nor the end of a result that was cut."""
        journal, turn = await self._execution.journal(task), _TURN.match(call["position"])
        assert turn
        talk = [
            other
            for other in journal
            if other["kind"] == "model" and (at := _TURN.match(other["position"]))
            if at["conversation"] == turn["conversation"] and int(at["turn"]) <= int(turn["turn"])
        ]
        before = [other for other in journal if other["n"] < call["n"]]
        found: list[Place] = []
        requests: list[Any] = []
        saw_a_result = False
        for one in talk:
            reads = iter([request.content for request in requests if request.tool == "read"])
            for message in messages.sent(self._lens, one):
                arguments = next(reads, None) if message.tool == "read" else None
                if message.role == "retry" or not (hit := self._find(message.content)):
                    continue
                if message.role in ("instructions", "system"):
                    found.append(Place("definition", task, hit, "written in its instructions"))
                elif message.role == "user" and turn["conversation"]:
                    found += await self._made(task, one, hit)
                elif message.role == "user":
                    given = self._finder.in_tasks(self._needle, [task], "input")
                    found += given if one is talk[0] else await self._feedback(task)
                elif read := _read_of(before, arguments):
                    reason = self._lens.true(read["reasoning"])
                    found.append(
                        Place("artifact", task, hit, "read from {name}", read, False, read["name"], arguments, reason)
                    )
                else:
                    saw_a_result = True
            requests = [message for message in messages.said(self._lens, one) if message.role == "call"]
        found.reverse()  # what it saw last is likeliest
        if saw_a_result:
            found[:0] = [place for place, _ in await self._results(task, before)] + self._in_calls(task, before, "tool")
        for message in messages.said(self._lens, call):
            if message.role == "tool" and (hit := self._find(message.content)):
                return [*found, Place("tool", task, hit, "result of the provider's tool {name}", name=message.tool)]
        return found or self._in_calls(task, talk[:-1], "model")[-1:]

    async def writers(self, name: str, content: str, hit: Hit) -> list[Place]:
        """Of that content of an artifact."""
        for row in await self._finder.rows("artifacts.all"):
            if (row["name"], row["content"]) == (name, content):
                task = self._execution.by_id[row["task_id"]]
                for call in await self._execution.journal(task):
                    if (call["kind"], call["name"], call["basis"]) == ("write", name, content):
                        reason = self._lens.true(call["reasoning"])
                        return [Place("artifact", task, hit, "written to {name}", call, True, name, None, reason)]
                return [Place("file", task, hit, "the file {name}, given as input", name=name)]
        return []


def _read_of(calls: list[Any], arguments: Json) -> Any:
    """The read of an artifact behind a call of the built-in `read`."""
    path = arguments.get("path") if isinstance(arguments, dict) else None
    return next((c for c in reversed(calls) if (c["kind"], c["name"]) == ("read", path) and c["result"]), None)


def _by_reviewer(task: Any, hit: Hit, description: str, answer: dict[str, Json]) -> Place:
    return Place(
        "review", task, hit, description, name=answer.get("by") or "a reviewer", reasoning=answer.get("reason")
    )
