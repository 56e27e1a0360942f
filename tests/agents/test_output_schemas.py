"""Whatever fits an agent's output schema can come back, on every protocol, and nothing else does."""

import json

import pytest
from lab import MODELS

from retinue.testing import Call, Say

NODE = {"type": "object", "properties": {"below": {"type": "array", "items": {"$ref": "#"}}}, "required": ["below"]}
NUMBER = {"type": "integer"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TREE = {"below": [{"below": []}]}


def having(schema, **more):
    return {"type": "object", "properties": {"n": schema}, "required": ["n"], **more}


VALID = {
    "open": ({"type": "object"}, {"any": 1}),
    "open within": (having({"type": "array", "items": {"type": ["object", "null"]}}), {"n": [{"any": 1}]}),
    "a map": ({"type": "object", "additionalProperties": NUMBER}, {"a": 1}),
    "patterns": (having(NUMBER, patternProperties={"^x": NUMBER}), {"n": 1, "x1": 2}),
    "only required": ({"type": "object", "required": ["a"]}, {"a": 1}),
    "no type": (having({}), {"n": {"a": [1]}}),
    "true": (having(True), {"n": {"a": [1]}}),
    "definitions": (having({"$ref": "#/definitions/n"}, definitions={"n": NUMBER}, **DRAFT_7), {"n": 1}),
    "$defs": (having({"$ref": "#/$defs/a~1b"}, **{"$defs": {"a/b": NUMBER}}), {"n": 1}),
    "a property": ({"type": "object", "properties": {"a": NUMBER, "b": {"$ref": "#/properties/a"}}}, {"a": 1, "b": 2}),
    "an anchor": (having({"$ref": "#it"}, **{"$defs": {"x": {"$anchor": "it", **NUMBER}}}), {"n": 1}),
    "an $id": (having(having({"$ref": "#/$defs/x"}, **{"$id": "urn:in", "$defs": {"x": NUMBER}})), {"n": {"n": 1}}),
    "elsewhere": (having({"$ref": "#/x-parts/n"}, **{"x-parts": {"n": NUMBER}}), {"n": 1}),
    "the root": (NODE, TREE),
    "recursive": ({"$ref": "#/$defs/n", "$defs": {"n": json.loads(json.dumps(NODE).replace("#", "#/$defs/n"))}}, TREE),
    "a tuple": ({"type": "array", "items": [NUMBER, {"type": "string"}], **DRAFT_7}, [1, "a"]),
    "allOf": ({"allOf": [having(NUMBER), {"type": "object", "properties": {"m": NUMBER}}]}, {"n": 1, "m": 2}),
}  # fmt: skip


def team_of(lab, schemas):
    """One agent and one step for each schema. An agent's prompt is its name there."""
    agents = [{"name": f"a{n}", "max_retries": 0, "output": schema} for n, schema in enumerate(schemas.values())]
    steps = [
        {"id": f"s{n}", "agent": f"a{n}", "prompt": name, "on_failure": "continue"} for n, name in enumerate(schemas)
    ]
    agents = [{key: value for key, value in agent.items() if value is not None} for agent in agents]
    return lab.team(json.dumps({"agents": agents, "steps": steps}))


def outcomes(run):
    return {task.input: task.error or task.output for task in run.tasks}


@pytest.mark.parametrize("model", MODELS.values())
def test_every_valid_schema_lets_its_values_through(lab, model):
    lab.model.script = lambda ask: VALID[ask.prompt][1]
    run = lab.run(team_of(lab, {name: schema for name, (schema, _) in VALID.items()}), model=model)
    assert outcomes(run) == {name: value for name, (_, value) in VALID.items()}
    assert len(lab.model.asks) == len(VALID)


def test_claude_is_still_held_to_a_closed_schema(lab):
    lab.model.script = lambda ask: {"n": 1}
    lab.run(team_of(lab, {"closed": having(NUMBER)}), model=MODELS["messages"])
    assert "format" in lab.model.asks[0].body["output_config"]


def test_an_agents_own_dict_comes_back_from_claude(lab):
    lab.model.script = lambda ask: {"a": 1}
    assert lab.run("one", {"agent": "counter", "input": "go"}, model=MODELS["messages"]).output == {"a": 1}


def test_a_model_is_held_to_formats_and_an_input_is_not(lab):
    right = {"date": "2030-01-04", "date-time": "2030-01-04T09:00:00Z", "email": "a@example.org", "uri": "urn:a:b"}
    lab.model.script = lambda ask: "next Friday" if ask.turn == 1 else right[ask.prompt]
    run = lab.run(team_of(lab, {name: {"type": "string", "format": name} for name in right}))
    assert sorted(lab.do.task(run.run_id, task.key, reveal=True).output for task in run.tasks) == sorted(right.values())
    team = lab.team("input: {type: string, format: date}\nagents: [same]")
    assert lab.run(team, "next Friday").output == "next Friday"


def final(**arguments):
    return Call("final_result", **arguments)


LOOSE = {
    "prose": (None, Say("It is 4.\n"), "It is 4."),
    "prose with code": (None, Say('Use:\n```json\n{"n": 1}\n```'), 'Use:\n```json\n{"n": 1}\n```'),
    "a figure as prose": (None, Say("42"), "42"),
    "text for an object": (having(NUMBER), final(reasoning="r", output='{"n": 1}', confidence=1), {"n": 1}),
    "text for a list": ({"type": "array"}, final(output="```json\n[1]\n```"), [1]),
    "bare": (having(NUMBER), Say('{"n": 1}'), {"n": 1}),
    "fenced": (having(NUMBER), Say('Here:\n```json\n{"n": 1}\n```'), {"n": 1}),
    "flat": (having(NUMBER), final(reasoning="r", n=1, confidence=1), {"n": 1}),
    "a choice": ({"enum": ["yes", "no"]}, Say("yes"), "yes"),
}
WRONG = {
    "prose for an object": ({"type": "object"}, Say("I cannot.")),
    "only reasons": ({"type": "object"}, final(reasoning="r", confidence=1)),
    "text that is no object": ({"type": "object"}, final(reasoning="r", output="none")),
    "nothing": ({"type": "object"}, final()),
    "a broken answer": (None, Say('{"reasoning": "r", "output": "It is')),
    "not a number": ({"type": "number"}, Say("NaN")),
}


def test_a_right_answer_in_another_form_takes_one_call(lab):
    lab.model.script = lambda ask: LOOSE[ask.prompt][1]
    lab.model.strict = False  # as a server that does not hold a model to its schema
    run = lab.run(team_of(lab, {name: schema for name, (schema, _, _) in LOOSE.items()}))
    assert (outcomes(run), len(lab.model.asks)) == ({name: case[2] for name, case in LOOSE.items()}, len(LOOSE))


def test_a_wrong_answer_is_not_read_as_a_right_one(lab):
    lab.model.script = lambda ask: WRONG[ask.prompt][1]
    run = lab.run(team_of(lab, {name: schema for name, (schema, _) in WRONG.items()}))
    assert {task.input: task.status for task in run.tasks} == dict.fromkeys(WRONG, "failed")


@pytest.mark.parametrize("said", [Say('{"points": 3}'), final(output='{"points": 3}')])
def test_the_same_holds_for_an_agent_with_explain(lab, said):
    lab.model.script = lambda ask: said
    lab.model.strict = False
    assert (lab.run("one", {"agent": "scorer", "input": "go"}).output, len(lab.model.asks)) == ({"points": 3}, 1)
