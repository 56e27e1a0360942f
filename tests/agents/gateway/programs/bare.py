"""An agent on Chat Completions with no library, so that it starts at once.

Its stdin, as JSON, has `prompts` (each a conversation, or a list of user turns), and perhaps `at_once`, `instructions`,
`keeps` (a file for its history), `window` (how many of the latest messages it sends) and `extra` (fields with which
a result goes into a JSON object).
"""

import json
import os
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from shop import pay

SCHEMA = {"type": "object", "properties": {"invoice": {"type": "string"}}, "required": ["invoice"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("pay", "submit")]
given = json.load(sys.stdin)
instructions = given.get("instructions", "Pay.").format(
    now=datetime.now(), pid=os.getpid(), env=os.environ, tmp=tempfile.mktemp()
)


def ask(messages):
    window = messages[:2] + messages[2:][-given.get("window", len(messages)) :]
    body = json.dumps({"model": "scripted", "messages": window, "tools": TOOLS}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def converse(prompts):
    kept, messages = Path(given.get("keeps", os.devnull)), [{"role": "system", "content": instructions}]
    for prompt in [prompts] if isinstance(prompts, str) else prompts:
        messages = json.loads(kept.read_text()) if kept.is_file() else [*messages, {"role": "user", "content": prompt}]
        while messages.append(reply := ask(messages)) or reply.get("tool_calls"):
            for call in reply["tool_calls"]:
                if call["function"]["name"] in ("submit", "final_result"):
                    return call["function"]["arguments"]
                result = pay(**json.loads(call["function"]["arguments"]))
                if "extra" in given:
                    result = json.dumps({"receipt": result, **given["extra"]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            kept.write_text(json.dumps(messages))
    return reply["content"]


with ThreadPoolExecutor(given.get("at_once", 1)) as pool:
    print("\n".join(pool.map(converse, given["prompts"])))
