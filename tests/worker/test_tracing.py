"""Spans, as an OTLP/HTTP receiver on loopback gets them."""

import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from lab import Hold, open_lab, until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes.gen_ai_attributes import GenAiProviderNameValues

from retinue.testing import Answer, Call, Reply
from retinue.worker.spans import provider_name

TEAM = """
    agents:
      - {name: lead, instructions: Lead., delegates: [clerk], review: always}
      - {name: clerk, instructions: Look it up., tools: [lookup], backoff: {initial: 10ms}}
    steps: [{id: ask, agent: lead, for_each: "${{ input.people }}", key: "${{ item }}"}]
"""


def plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        self.spans, self.raw, self.refusals, self.status = [], b"", 0, 200
        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def trace(self, run, roots=1):
        """Waits for the run's own span, which comes last."""

        def spans():
            return [span for span in self.spans if span.trace == run.trace_id]

        until(lambda: sum(not span.parent for span in spans()) >= roots)
        return spans()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        assert (self.path, self.headers["x-team"]) == ("/v1/traces", "ops")
        self.server.refusals += status != 200
        self.server.raw += body
        for group in ExportTraceServiceRequest.FromString(body).resource_spans if status == 200 else ():
            self.server.spans += [
                SimpleNamespace(
                    trace=span.trace_id.hex(), id=span.span_id.hex(), parent=span.parent_span_id.hex() or None,
                    name=span.name, attributes=plain(span.attributes), error=span.status.message,
                    events=[event.name for event in span.events], resource=plain(group.resource.attributes),
                    start=span.start_time_unix_nano, end=span.end_time_unix_nano,
                )
                for span in group.scope_spans[0].spans
            ]  # fmt: skip
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def traced(retinue_servers, tmp_path_factory):
    receiver = Receiver()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=ops",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "RETINUE_KEY": "ab" * 32,
    }
    files = {"workflows/asking.yaml": TEAM, "retinue.yaml": "heartbeat_timeout: 10s"}
    with open_lab(tmp_path_factory.mktemp("lab"), retinue_servers, files=files, env=env) as lab:
        lab.receiver, lab.worker = receiver, lab.start_worker()
        yield lab
    receiver.shutdown()
    receiver.server_close()


def test_a_run_is_one_masked_trace_through_a_retry_a_kill_and_a_review(traced):
    lab, hold, tries = traced, Hold(), Counter()

    def script(ask):
        if "delegate" in ask.tools:
            return Call("delegate", agent="clerk", input="a") if ask.turn == 1 else Answer("done", "bob@example.org")
        tries[ask.turn] += 1
        if (ask.turn, tries[ask.turn]) == (2, 1):
            return Reply(500, {"error": {"message": "no mailbox carl@example.org"}})
        if (ask.turn, tries[ask.turn]) == (2, 2):
            hold()
        return Call("lookup", key="dora@example.org") if ask.turn == 1 else "found"

    lab.model.script = script
    run = lab.start("asking", {"people": ["ann@example.org"]})
    hold.wait()
    until(lambda: any(span.error for span in lab.receiver.spans))  # so that the kill finds no batch on its way
    lab.worker.kill()
    lab.worker = lab.start_worker()
    lab.do.decide(lab.reviews(run)[0].review_id, "approve")
    hold.release()
    view = lab.wait(run)
    spans = lab.receiver.trace(view)

    assert Counter(span.name for span in spans) == {
        "invoke_workflow asking": 1, "invoke_agent lead": 1, "invoke_agent clerk": 1,
        "chat scripted": 5, "execute_tool lookup": 1,
    }  # fmt: skip
    tasks = {(event.span_id, event.parent_span_id) for event in lab.events(run)}
    assert {(span.id, span.parent) for span in spans if span.name.startswith("invoke")} == tasks
    by_id, by_name = {span.id: span for span in spans}, {span.name: span for span in spans}
    assert len(by_id) == len(spans)
    for span in spans:
        assert span.start < span.end
        assert not span.parent or by_id[span.parent].start <= span.start < by_id[span.parent].end
        assert span.attributes["gen_ai.operation.name"] == span.name.split()[0]
        assert span.resource["service.name"] == "retinue"
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans) == view.usage.input_tokens
    [failed] = [span for span in spans if span.error]
    assert (failed.attributes["error.type"], failed.attributes["gen_ai.provider.name"]) == (
        "ModelServerError",
        "openai",
    )
    assert "no mailbox [email]" in failed.error
    assert by_name["invoke_agent clerk"].events == ["task_retrying", "task_interrupted"]
    assert {"review_requested", "review_decided"} <= set(by_name["invoke_agent lead"].events)
    assert by_name["execute_tool lookup"].attributes["retinue.summary"] == "value of [email]"
    assert b"@example.org" not in lab.receiver.raw


@pytest.mark.slow
def test_spans_wait_for_the_collector_and_a_rerun_adds_only_its_own(traced):
    lab = traced
    lab.receiver.status = 400
    view = lab.run(
        "many", {"agent": "work", "inputs": [f"a{n}" for n in range(60)] + ["bad"], "on_failure": "continue"}
    )
    until(lambda: lab.receiver.refusals)
    lab.do.fail(view.run_id, view.tasks[0].key)
    lab.receiver.status = 200
    spans = lab.receiver.trace(view)
    assert len(spans) == len({span.id for span in spans}) == 62
    assert [span.error for span in spans if span.error] == ["ValueError: bad went wrong"]

    lab.wait(lab.do.rerun(view.run_id))
    spans = lab.receiver.trace(view, roots=2)
    assert len(spans) == len({span.id for span in spans}) == 124
    assert sum(span.attributes.get("retinue.reused", False) for span in spans) == 59
    until(lambda: not lab.sql("SELECT FROM retinue.traces"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "imported"),
    [
        ({}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "true"}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, True),
    ],
)
def test_the_sdk_is_imported_only_when_asked_for(new_lab, env, imported):
    lab = new_lab(env=env)
    program = """if True:
        import asyncio, os, sys, retinue
        from temporalio.client import Client
        from temporalio.worker import Worker
        async def main():
            plugin = retinue.Plugin()
            Worker(await Client.connect(**retinue.temporal_options(), plugins=[plugin]), task_queue=plugin.task_queue)
            print("opentelemetry.sdk" in sys.modules, "prometheus_client" in sys.modules, flush=True)
            os._exit(0)
        asyncio.run(main())"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=lab.project, env=lab.env, text=True)
    assert said.split() == [str(imported), "False"]


@pytest.mark.parametrize(
    ("provider", "prefixes"),
    [
        ("OPENAI", "openai openai-chat openai-responses gateway/openai gateway/chat gateway/responses"),
        ("ANTHROPIC", "anthropic gateway/anthropic"),
        ("AZURE_AI_OPENAI", "azure azure-responses"),
        ("AWS_BEDROCK", "bedrock bedrock-mantle gateway/converse"),
        ("GCP_GEMINI", "google google-interactions"),
        ("GCP_VERTEX_AI", "google-cloud gateway/google gateway/google-cloud"),
        ("MISTRAL_AI", "mistral"),
        ("X_AI", "xai"),
        ("DEEPSEEK", "deepseek"),
        ("GROQ", "groq gateway/groq"),
        ("COHERE", "cohere"),
    ],
)
def test_providers_have_the_names_of_the_convention(provider, prefixes):
    assert set(map(provider_name, prefixes.split())) == {GenAiProviderNameValues[provider].value}


def test_a_provider_that_the_convention_lacks_keeps_its_name():
    assert [provider_name(prefix) for prefix in ("ollama", "github-copilot")] == ["ollama", "github-copilot"]
