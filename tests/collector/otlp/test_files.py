"""`keystate import otlp`."""

import gzip
import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from keystate.cli.commands.import_ import app
from keystate.collector.errors import UnreadableFile
from keystate.collector.files.lines import FileReader
from keystate.collector.files.source import Source
from keystate.collector.otlp.files import import_spans
from keystate.messages.events import EndEvent, StepEvent
from keystate.messages.limits import DEFAULT_LIMITS
from tests.api.inbound.senders import shared, span, traces
from tests.collector.otlp.test_recorded import one_by_one, sample


def lines(*requests):
    return "".join(json.dumps(each) + "\n" for each in requests).encode()


def protobuf(number):
    request = ExportTraceServiceRequest()
    one = request.resource_spans.add().scope_spans.add().spans.add(trace_id=b"\1" * 16, span_id=bytes([number]) * 8)
    one.attributes.add(key="gen_ai.tool.name").value.string_value = "search"
    return request.SerializeToString()


@pytest.fixture
def imported(tmp_path):
    def imported(*contents, outcome=None):
        paths = [tmp_path / f"{number}.otlp" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return import_spans(paths, "desk", outcome, None)

    return imported


def test_a_trace_split_over_requests_and_files_is_read_whole(imported):
    request = sample("langgraph_openinference_twice")
    parts = one_by_one(request)[::-1]
    whole = imported(json.dumps(request, indent=2).encode("utf-16")).events
    metrics = {"resourceMetrics": []}
    assert imported(lines(*parts[::2], metrics), gzip.compress(lines(*parts[1::2], *parts[:5]))).events == whole
    assert (len(whole), sorted(whole, key=lambda event: event.time)) == (11, whole)


@pytest.mark.parametrize("count", [1, 3])
def test_a_request_with_a_span_on_each_line_is_one_request(imported, count):
    spans = ",\n".join(json.dumps(span(end=number)) for number in range(1, count + 1))
    found = imported(f'{{"resourceSpans": [{{"scopeSpans": [{{"spans": [\n{spans}\n]}}]}}]}}'.encode())
    assert (len(found.events), found.problems) == (count, [])
    cut_short = imported(b'{"resourceSpans": [\n' + lines(traces(span()), traces(span())))
    assert (len(cut_short.events), len(cut_short.problems)) == (2, 1)


def test_protobuf_alone_and_as_the_collector_writes_it(imported):
    framed = b"".join(len(each).to_bytes(4) + each for each in (protobuf(2), protobuf(3)))
    assert [event.name for event in imported(protobuf(1), gzip.compress(framed)).events] == ["search"] * 3
    assert "cut short" in imported(framed[:-1]).problems[0]


def test_an_outcome_ends_each_run_of_an_agent_after_its_last_span(imported):
    failed = [span(trace="01" * 16, end=5), span({}, "01" * 16, end=2, parentSpanId="", status={"code": 2})]
    spans = [*failed, span(trace="02" * 16, end=3), span({}, "03" * 16, parentSpanId="")]
    found = imported(lines(traces(*spans, resource={"keystate.scope": "other"})), outcome="success").events
    assert [(each.scope, each.run[:2], getattr(each, "outcome", None)) for each in found] == [
        *(("desk", "02", None), ("desk", "02", "success"), ("desk", "01", None), ("desk", "01", "failure"))
    ]


def test_what_cannot_be_read_is_counted_and_the_rest_is_written():
    given = lines(traces(span(), span(spanId="zz"), span({"openinference.span.kind": "CHAIN"}))) + b'{"resourceSp\n'
    result = CliRunner().invoke(app, ["otlp", "-", "--scope", "desk"], input=given)
    assert (result.exit_code, json.loads(result.stdout)["time"]) == (1, "2026-02-02T02:40:01.000Z")
    for told in ("Could not read 1 call and 1 whole request.", "stdin:2", "): 1 OpenInference CHAIN."):
        assert told in result.stderr


def test_traces_without_a_call_do_not_pass_for_a_success():
    result = CliRunner().invoke(app, ["otlp", "-", "--scope", "desk"], input=lines(traces(span({}))))
    assert (result.exit_code, "No span is a tool call" in result.stderr) == (1, True)


@pytest.mark.parametrize("content", [b"", b'{"scope": "desk", "run": "r"}', b"a,b\n1,2\n"])
def test_another_kind_of_file_is_refused(imported, content):
    with pytest.raises(UnreadableFile, match="Give OTLP traces"):
        imported(content)


@pytest.mark.parametrize("content", [lines(traces(span())), json.dumps(traces(), indent=1).encode(), protobuf(1)])
def test_a_reader_of_events_points_to_the_import(tmp_path, content):
    (tmp_path / "traces").write_bytes(content)
    with pytest.raises(UnreadableFile, match="keystate import otlp"):
        list(FileReader(Source(tmp_path / "traces"), DEFAULT_LIMITS).read("Reading"))


def test_real_requests_of_crewai():
    found = import_spans([shared("otlp/crewai-requests.jsonl.gz")], "desk", "success", None)
    assert (found.problems, sum(type(each) is StepEvent for each in found.events)) == ([], 41)
    assert sum(type(each) is EndEvent and each.outcome == "failure" for each in found.events) == 1
