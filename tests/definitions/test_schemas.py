import urllib.request

from retinue.definitions.schemas import schema_errors

POST = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}
SCHEMA = {"$defs": {"post": POST}, "properties": {"posts": {"type": "array", "items": {"$ref": "#/$defs/post"}}}}


def test_names_each_field():
    assert schema_errors(SCHEMA, {"posts": [{"id": 1}]}) is None
    assert schema_errors(SCHEMA, {"posts": [{"id": "x"}, {}]}) == (
        "posts.0.id: 'x' is not of type 'integer'; posts.1: 'id' is a required property"
    )


def test_stays_short():
    assert schema_errors(SCHEMA, {"posts": "x" * 10**6}) == "posts: it is not of type 'array'"
    assert schema_errors(SCHEMA, {"posts": [{}] * 1000}).endswith("posts.9: 'id' is a required property; and more")


def test_fetches_nothing(monkeypatch):
    opened = []
    monkeypatch.setattr(urllib.request, "urlopen", opened.append)
    assert "does not point into the schema" in schema_errors({"$ref": "https://schemas.invalid/a.json"}, 1)
    assert not opened


def test_endless_reference():
    assert "points to itself" in schema_errors({"$ref": "#"}, 1)
