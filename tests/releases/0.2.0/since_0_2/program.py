"""An agent with a loop of its own, which runs under the gateway. Its one tool logs its calls."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen


def ask(messages):
    tools = [{"type": "function", "function": {"name": "send", "parameters": {"type": "object"}}}]
    body = json.dumps({"model": "scripted", "messages": messages, "tools": tools}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)
    return json.load(urlopen(request))["choices"][0]["message"]


messages = [{"role": "system", "content": "program"}, {"role": "user", "content": sys.stdin.read()}]
while (reply := ask(messages)).get("tool_calls"):
    [call] = reply["tool_calls"]
    to = json.loads(call["function"]["arguments"])["to"]
    with Path("calls.log").open("a") as file:
        file.write(f"{to}: send by the program\n")
    messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": f"sent to {to}"}]
print(reply["content"], end="")
