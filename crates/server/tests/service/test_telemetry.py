"""Metrics as promtool reads them, and traces as OpenTelemetry's own schema decodes them."""

import subprocess
from collections.abc import Callable
from email.message import Message
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from real_server import Abide
from support import Receiver, client, token, until

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_promtool_accepts_the_metrics(start: Callable[..., Abide]) -> None:
    abide = start(config='models."openai-chat/scripted".price = { input = 1, output = 1 }')
    abide.model.say(("bash", {"command": "true"}))
    abide.prompt("s", "Go")
    until(lambda: abide.call("GET", "sessions/s")["status"] == "waiting")

    text = client(abide).get("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    [usage] = abide.call("GET", "usage")["items"]
    model = 'model="openai-chat/scripted"'
    assert samples['abide_sessions{status="waiting",reason="approval"}'] == "1"
    assert samples[f"abide_provider_duration_seconds_count{{{model}}}"] == "1"
    assert int(samples[f'abide_tokens_total{{{model},kind="input"}}']) == usage["input"]
    assert float(samples[f"abide_cost_dollars_total{{{model}}}"]) == usage["costMicros"] / 1e6
    assert client(abide, token()).get("/metrics").status_code == 403


def test_a_trace_goes_on_after_a_crash_and_into_a_child(start: Callable[..., Abide]) -> None:
    spans: list[Any] = []
    bodies: list[bytes] = []

    def collect(path: str, _: Message, body: bytes) -> int:
        assert path == "/v1/traces"
        bodies.append(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return 200

    exporting = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": Receiver(collect).url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
    abide = start("--tool", "task", "--allow", "task", **exporting)
    abide.model.say(abide.kill)
    abide.call("POST", "sessions", {"id": "s"})
    headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
    client(abide).post(
        "/v1/sessions/s/prompts", json={"id": "p", "text": "secret"}, headers=headers
    )
    until(lambda: abide.process.stdout.closed)

    abide.model.say(("task", {"prompt": "secret"}))
    abide.model.say(("read", {"path": "secret"}))
    abide.model.say("secret")
    abide.model.fail(401)
    abide.start()
    assert abide.call("GET", "sessions/s/prompts/p?wait=60")["outcome"]["status"] == "failed"

    def failed() -> list[str]:
        return sorted(span.name for span in spans if span.status.code == Status.STATUS_CODE_ERROR)

    until(lambda: "invoke_agent" in failed())
    assert failed() == ["chat scripted", "execute_tool read", "invoke_agent"]
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    runs = {span.span_id: span for span in spans if span.name == "invoke_agent"}
    assert {run.parent_span_id.hex() for run in runs.values()} == {CALLER}
    assert all(span.parent_span_id in runs for span in spans if span.span_id not in runs)
    assert not any(b"secret" in body for body in bodies)
