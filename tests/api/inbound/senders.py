"""The scope that these tests share, and short ways to write each format."""

import json
from secrets import token_hex

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from keystate.collector.protobuf import keystate_pb2 as pb
from tests.support import PUBLIC_DATA

RULES = """\
version: 1
scope: desk
states:
  relevance: {criteria: {healthy: value >= 0.7}, optional: true}
  tone: {criteria: {healthy: value == "polite"}, optional: true}
  anything: {criteria: {healthy: "true"}, optional: true}
  task: {criteria: {healthy: 'value in ["submitted", "working", "completed"]'}, optional: true}
effects:
  refund:
    checks: ["intent.amount <= 100"]
"""
PROTOBUF = {"Content-Type": "application/x-protobuf"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}


def shared(name):
    path = PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def json_lines(name):
    return [json.loads(line) for line in shared(name).read_text(encoding="utf-8").splitlines()]


def attributes(plain):
    return [{"key": key, "value": any_value(value)} for key, value in plain.items()]


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(value)]: value}


def span(plain=TOOL, trace="ab" * 16, end=1, **fields):
    return {
        "traceId": trace,
        "spanId": token_hex(8),
        "parentSpanId": "01" * 8,
        "name": "a span",
        "endTimeUnixNano": str((1_770_000_000 + end) * 10**9),
        "attributes": attributes(plain),
    } | fields


def traces(*spans, resource=None):
    return {
        "resourceSpans": [{"resource": {"attributes": attributes(resource or {})}, "scopeSpans": [{"spans": spans}]}]
    }


def trace_an_agent(exporter, **resource):
    """With the real SDK: two equal calls, of which one times out, and an evaluation. Gives the trace id."""
    provider = TracerProvider(resource=Resource.create(resource), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    with tracer.start_as_current_span("invoke_agent") as root:
        for arguments, result in (('{"q": 1, "n": 2}', "[]"), ('{"n":2,"q":1}', None)):
            with tracer.start_as_current_span("execute_tool search", attributes=TOOL) as call:
                call.set_attribute("gen_ai.tool.call.arguments", arguments)
                call.set_attribute(*(("gen_ai.tool.call.result", result) if result else ("error.type", "TimeoutError")))
        score = {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 0.25}
        root.add_event("gen_ai.evaluation.result", score)
    assert provider.force_flush(60_000)
    provider.shutdown()
    return f"{root.get_span_context().trace_id:032x}"


def counts(standing):
    counters = standing.get("summary") or standing["counters"]
    return tuple(counters.get(name, 0) for name in ("steps", "errors", "repeats", "empties"))


def send(channel, *events, wait=False, **options):
    call = channel.unary_unary("/keystate.v1.Events/Send", pb.SendRequest.SerializeToString, pb.SendResponse.FromString)
    return call(pb.SendRequest(events=events, wait=wait), timeout=60, **options)


def last_rejection(server):
    return server.get("/v1/rejected", limit=1)["rejected"][0]
