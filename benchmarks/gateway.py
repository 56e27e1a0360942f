"""The time that the gateway adds to a call, beside a direct call and LiteLLM's proxy, and its storage over 500 turns.

    python benchmarks/gateway.py [--litellm PATH]

PATH is the `litellm` program of an environment that has `litellm[proxy]`. Without it, that row is left out.
"""

import argparse
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

HISTORY_BYTES, CALLS = 100_000, 100
TOOLS = [{"type": "function", "function": {"name": "step", "parameters": {"type": "object"}}}]


def converse(address, key, turns, first_message, stream):
    """An agent's loop with a `once` tool. Gives each call's milliseconds: to its end, or to a stream's first byte."""
    url, messages, taken = urlsplit(address), [{"role": "user", "content": first_message}], []
    connection = http.client.HTTPConnection(url.netloc)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    for turn in range(turns):
        body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": TOOLS, "stream": stream}).encode()
        began = time.perf_counter()
        connection.request("POST", f"{url.path}/chat/completions", body, headers)
        response = connection.getresponse()
        text = response.read(1 if stream else None)
        taken.append((time.perf_counter() - began) * 1000)
        text += response.read()
        assert response.status == 200, text
        call_id = re.search(r'"id": ?"(call_\w+)"', text.decode())[1]
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": "step", "arguments": json.dumps({"n": turn + 1})},
        }
        messages.append({"role": "assistant", "content": "On it.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": f"result {turn} " * 10})
    return taken


def medians(address, key):
    first = "All work and no play. " * (HISTORY_BYTES // 22)
    return [statistics.median(converse(address, key, CALLS, f"{s} {first}", s)[10:]) for s in (False, True)]


@contextmanager
def litellm_proxy(program, provider):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = {"model": "openai/gpt-4o", "api_base": provider, "api_key": "scripted"}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        settings = {"master_key": "sk-benchmark-key-of-no-worth"}
        json.dump(
            {"model_list": [{"model_name": "gpt-4o", "litellm_params": model}], "general_settings": settings}, config
        )
        config.flush()
        command = [program, "--config", config.name, "--host", "127.0.0.1", "--port", str(port)]
        env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "true", "LITELLM_LOG": "ERROR"}
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as proxy:
            try:
                while proxy.poll() is None:
                    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}/v1", settings["master_key"]
            finally:
                proxy.terminate()


def main(litellm):
    from rig import project_of, start_serving

    from retinue.testing import Call, Say

    agent = {"name": "program", "command": [sys.executable, os.path.abspath(__file__), "--inside"], "gateway": True}
    with project_of({"workflows/timed.yaml": json.dumps({"agents": [agent]})}) as harness:
        start_serving(harness)
        harness.model.script = lambda ask: [Say("On it."), Call("step", n=ask.turn)]
        provider = harness.env["OPENAI_BASE_URL"]
        rows = {"direct": medians(provider, "scripted")}
        rows["Retinue"] = json.loads(harness.wait(harness.start("timed", "0", model=None), 600).output)
        if litellm:
            with litellm_proxy(litellm, provider) as (address, key):
                rows["LiteLLM's proxy"] = medians(address, key)
        print(f"{'median ms':16}{'a call':>10}{'added':>8}{'first byte':>12}{'added':>8}")
        for name, (whole, first) in rows.items():
            print(
                f"{name:16}{whole:10.1f}{whole - rows['direct'][0]:8.1f}{first:12.1f}{first - rows['direct'][1]:8.1f}"
            )
        for turns in (50, 500):
            run = harness.wait(harness.start("timed", str(turns), model=None), 600)
            with tempfile.TemporaryDirectory() as folder:
                size = os.path.getsize(harness.call(harness.client.export(run.run_id, folder)).path)
            print(f"{turns} turns: {size / turns:,.0f} bytes of export a turn")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--litellm", metavar="PATH")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        main(arguments.litellm)
    else:
        where, turns = (os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]), int(sys.stdin.read())
        print(json.dumps(len(converse(*where, turns, "Go.", False)) if turns else medians(*where)))
