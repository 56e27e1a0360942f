"""What the model answers. Each agent makes its calls turn by turn, and then reports all that they returned."""

from retinue.testing import Call, Reply

PLAIN_TEXT = Reply(
    body={
        "id": "1", "object": "chat.completion", "created": 1, "model": "scripted",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "All is well."}, "finish_reason": "stop"}],
    }
)  # fmt: skip


def speaker(ask):
    return next(name for name in ("clerk", "junior", "assistant", "adviser", "auditor") if name in ask.instructions)


def script(ask):
    agent = speaker(ask)
    name = f"{ask.prompt} {agent}"
    results = [message["content"][-200:] for message in ask.body["messages"] if message["role"] == "tool"]
    turns = {
        "clerk": [
            [Call("lookup", key=name), Call("write_artifact", name="note.txt", content=name)],
            [Call("list_artifacts"), Call("read", path="note.txt")],
            Call("delegate", agent="junior", input=ask.prompt),
            Call("pay" if ask.prompt == "in-review" else "send", to=name),
            Call("upsert", row=name),
        ],
        "junior": [],
        "assistant": [[Call("send", to=name), Call("shout", text=name)], Call("lookup", key=name)],
        "adviser": [Call("lookup", key=name)],
        # Each mistake that a model is told about and may correct. After turn 5, a reviewer may send the answer back.
        "auditor": [
            [Call("dump", what=name, call_reason="To see it all."), Call("lookup", wrong=1), Call("no_such_tool")],
            [Call("read_more", result="turn.1.0", offset=40_000), Call("decline", what=name), Call("send", to=name)],
            PLAIN_TEXT,
            {"results": "not a list"},
            {"results": results},
            Call("upsert", row=name),
        ],
    }[agent]
    if ask.turn <= len(turns):
        return turns[ask.turn - 1]
    if agent in ("assistant", "auditor"):
        return {"results": results}
    return [name] if agent == "junior" else "; ".join(results)
