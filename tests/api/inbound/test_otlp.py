"""OTLP against the real server, with the real SDK as the sender."""

import gzip
import json
from secrets import token_hex

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import _log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import _log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor

from tests.api.inbound.senders import (
    PROTOBUF,
    TOOL,
    attributes,
    counts,
    last_rejection,
    shared,
    span,
    trace_an_agent,
    traces,
)

TRACES = "/v1/traces?scope=desk"


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_sdk_traces_an_agent(server, transport):
    if transport == "http":
        exporter = http_traces.OTLPSpanExporter(server.url + TRACES, compression=Compression.Gzip, timeout=60)
    else:
        options = {"headers": "scope=desk", "compression": grpc.Compression.Gzip, "timeout": 60}
        exporter = grpc_traces.OTLPSpanExporter(server.grpc, insecure=True, **options)
    standing = server.standing("desk", trace_an_agent(exporter))
    assert (standing["status"], counts(standing)) == ("live", (2, 1, 1, 1))
    assert standing["states"]["relevance"]["status"] == "failed"


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_sdk_logs_an_evaluation(server, transport):
    if transport == "http":
        exporter = http_logs.OTLPLogExporter(f"{server.url}/v1/logs", timeout=60)
    else:
        exporter = grpc_logs.OTLPLogExporter(server.grpc, insecure=True, timeout=60)
    provider, run = LoggerProvider(shutdown_on_exit=False), token_hex(4)
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    said = {"keystate.scope": "desk", "keystate.run": run, "gen_ai.evaluation.name": "tone"}
    log = provider.get_logger("judge")
    log.emit(body="an ordinary line", attributes=said)
    log.emit(event_name="gen_ai.evaluation.result", attributes=said | {"gen_ai.evaluation.score.label": "polite"})
    provider.shutdown()
    assert [record["value"] for record in server.records("desk", run, "state")] == ["polite"]


def test_a_log_in_json_that_names_its_event_the_older_way(server):
    said = {"event.name": "gen_ai.evaluation.result", "gen_ai.evaluation.name": "relevance"}
    record = {"traceId": token_hex(16), "attributes": attributes(said | {"gen_ai.evaluation.score.value": 1})}
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert server.http.post("/v1/logs?scope=desk", json=body).json() == {}
    assert server.standing("desk", record["traceId"])["states"]["relevance"]["status"] == "healthy"


@pytest.mark.parametrize("ending", [False, True])
def test_the_crewai_capture_gives_41_steps(server, ending):
    runs, prefix = set(), token_hex(4)
    with gzip.open(shared("otlp/crewai-requests.jsonl.gz")) as lines:
        for line in lines:
            request = json.loads(line)
            for group in request["resourceSpans"]:
                group["resource"]["attributes"] += attributes({"keystate.end": ending})
                for each in (each for library in group["scopeSpans"] for each in library["spans"]):
                    each["traceId"] = prefix + each["traceId"][8:]
                    runs.add(each["traceId"])
            response = server.http.post(TRACES, json=request)
            assert (response.status_code, response.json()) == (200, {})
    standings = [server.standing("desk", row["run"]) for row in server.get("/v1/runs", search=prefix)["runs"]]
    assert sum(counts(standing)[0] for standing in standings) == 41
    if ending:
        assert sorted(standing["outcome"] for standing in standings) == ["failure"] + ["success"] * (len(runs) - 1)


def test_bad_spans_are_kept_and_the_good_ones_beside_them_count(server):
    trace = token_hex(16)
    bad = [span(trace="xyz"), span(TOOL | {"keystate.scope": "dusk"}), span(endTimeUnixNano="soon")]
    response = server.http.post(TRACES, json=traces(span(trace=trace), *bad, span({})))
    told = response.json()["partialSuccess"]
    assert (response.status_code, told["rejectedSpans"]) == (200, "3")
    assert all(text in told["errorMessage"] for text in ("32 hex digits", "no scope 'dusk'", "endTimeUnixNano"))
    assert counts(server.standing("desk", trace))[0] == 1
    kept = "".join(record["raw"] for record in server.get("/v1/rejected", limit=3)["rejected"])
    assert all(each["spanId"] in kept for each in bad)


def test_protobuf_is_answered_in_protobuf(server):
    tool = {"key": "gen_ai.tool.name", "value": {"string_value": "search"}}
    spans = [{"trace_id": b"t" * 16, "span_id": b"s" * 8, "attributes": [tool]}]
    body = service.ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()
    response = server.http.post("/v1/traces", content=body, headers=PROTOBUF)
    told = service.ExportTraceServiceResponse.FromString(response.content).partial_success
    assert (response.headers["content-type"], told.rejected_spans) == ("application/x-protobuf", 1)
    assert "keystate.scope" in told.error_message

    response = server.http.post(TRACES, content=body[:-3], headers=PROTOBUF)
    assert response.status_code == 400
    assert Status.FromString(response.content).message == last_rejection(server)["reason"]


def test_requests_with_nothing_for_keystate_succeed(server):
    assert server.http.post(TRACES, content=b"", headers=PROTOBUF).status_code == 200
    assert server.http.post(TRACES, json={}).json() == {}
    assert server.http.post("/v1/traces", content=shared("otlp/spec-example.json").read_bytes()).json() == {}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"\n\x02\x12\x00", "Content-Type application/x-protobuf"),
        (b'{"resource_spans": []}', "lowerCamelCase"),
        (b'{"resourceSpans": [{"scopeSpans": 5}]}', "scopeSpans"),
        (b'{"resourceSpans": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
        (b"", "empty"),
    ],
    ids=["protobuf", "snake case", "wrong type", "deep", "empty"],
)
def test_a_body_that_cannot_be_read(server, body, reason):
    response = server.http.post(TRACES, content=body)
    assert (response.status_code, response.json()["code"]) == (400, 3)
    assert reason in response.json()["message"]


def sized(tag, content):
    length, prefix = len(content), bytearray([tag])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + content


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda: bytes(17 * 2**20), "over the limit of 16 MiB"),
        (lambda: sized(0x0A, sized(0x12, b"\x12\x00" * 8_000_000)), "parts"),
        (lambda: sized(0x0A, sized(0x12, b"\x12\x00" * 200_000)), "spans"),
    ],
    ids=["bytes", "empty messages", "spans"],
)
def test_a_small_gzip_of_too_much_is_refused(server, content, reason):
    response = server.http.post(
        TRACES, content=gzip.compress(content(), 1), headers=PROTOBUF | {"Content-Encoding": "gzip"}
    )
    status = Status.FromString(response.content)
    assert (response.status_code, list(status.details)) == (413, [])
    assert reason in status.message
