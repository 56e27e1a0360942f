"""An agent that knows nothing of Retinue: its own loop over streamed chat completions."""

import json
import os
import sys
from urllib.request import Request, urlopen

from logbook import act

TOOLS = {
    "price": lambda name: act("price", name, f"price({name})"),
    "pay": lambda name, text: act("pay", name, f"paid({text})"),
}


def ask(messages):
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in TOOLS]
    body = json.dumps({"model": "scripted", "messages": messages, "tools": tools, "stream": True}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    text, call = "", {"type": "function", "function": {"name": "", "arguments": ""}}
    for line in urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)):
        if line.startswith(b"data: [DONE]"):
            return {"role": "assistant", "content": text} | ({"tool_calls": [call]} if "id" in call else {})
        for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: ") else ():
            text += choice["delta"].get("content") or ""
            for piece in choice["delta"].get("tool_calls") or ():
                call.setdefault("id", piece.get("id"))
                for key, more in piece["function"].items():
                    call["function"][key] += more
    raise SystemExit("The stream ended early.")


messages = [
    {"role": "system", "content": "Look the price up, and pay it."},
    {"role": "user", "content": sys.stdin.read()},
]
while "tool_calls" in (reply := ask(messages)):
    [call] = reply["tool_calls"]
    result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
print(reply["content"], end="")
