"""Which spans become which events."""

import base64
import json

import pytest
from google.protobuf.json_format import ParseDict
from msgspec import UNSET
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from keystate.collector.otlp import from_json, from_protobuf
from keystate.collector.otlp.events import Reading, translate_spans
from keystate.messages.events import EndEvent, ModelEvent, StepError, StepEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from tests.api.inbound.senders import TOOL, attributes, shared, span, traces

ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"


def read(body, reader=from_json, limits=DEFAULT_LIMITS, scope="desk", **reading):
    spans = reader.read_traces(body, limits)
    return [
        each.entry("", limits) for each in translate_spans(spans, Reading(limits=limits, scope=scope, **reading)).events
    ]


def events(*spans, resource=None, **reading):
    """Both encodings must give the same, and so must ids in base64."""
    ids = ("traceId", "spanId", "parentSpanId")
    packed = [each | {name: base64.b64encode(bytes.fromhex(each[name])).decode() for name in ids} for each in spans]
    printed = json.dumps(traces(*packed, resource=resource))
    found = read(json.dumps(traces(*spans, resource=resource)).encode(), **reading)
    message = ParseDict(json.loads(printed), ExportTraceServiceRequest(), max_recursion_depth=1000)
    assert read(message.SerializeToString(), from_protobuf, **reading) == found == read(printed.encode(), **reading)
    return found


def evaluation(**said):
    return {
        "name": "gen_ai.evaluation.result",
        "attributes": attributes({f"gen_ai.evaluation.{k}": v for k, v in said.items()}),
    }


@pytest.mark.parametrize(
    "said",
    [
        TOOL | {ARGUMENTS: {"q": 2**60 + 1}, RESULT: [], "gen_ai.agent.name": "ada"},
        {"openinference.span.kind": "TOOL", "tool.name": "search", "agent.name": "ada"}
        | {"input.value": '{"q": 1152921504606846977}', "output.value": "[]"},
        {"ai.toolCall.name": "search", "ai.telemetry.functionId": "ada"}
        | {"ai.toolCall.args": '{"q":1152921504606846977}', "ai.toolCall.result": "[]"},
    ],
    ids=["gen_ai", "OpenInference", "Vercel AI"],
)
def test_each_convention_gives_the_same_step(said):
    assert events(span(said, spanId="0A" * 8)) == [
        StepEvent(
            scope="desk",
            run="ab" * 16,
            id=f"{'ab' * 16}-{'0a' * 8}",
            time=1_770_000_001_000,
            agent="ada",
            name="search",
            input={"q": 2**60 + 1},
            output=[],
        )
    ]


@pytest.mark.parametrize(
    ("dump", "tokens", "steps"),
    [
        (
            "otel_genai_convention",
            [80, 120],
            [
                ("get_weather", {"location": "Paris"}, "rainy, 57°F", None),
                ("get_weather", {"location": "London"}, UNSET, StepError(kind="timeout", message="TimeoutError")),
            ],
        ),
        ("pydantic_ai_live", [588, 663], [("get_weather", {"city": "Seattle"}, "62°F, cloudy with light rain", None)]),
        ("adk_live", [157, 222], [("calculator", {"expression": "15 * 37"}, 555, None)]),
    ],
)
def test_spans_of_real_frameworks(dump, tokens, steps):
    spans = [
        span(flat["attributes"], flat["trace_id"], name=flat["name"], endTimeUnixNano=flat["end_time"])
        | {"spanId": flat["span_id"], "parentSpanId": flat["parent_span_id"] or ""}
        | {"status": {"code": f"STATUS_CODE_{flat['status']['code']}"}}
        for flat in json.loads(shared(f"otlp/{dump}_spans.json").read_bytes())
    ]
    found = events(*spans)
    assert [(each.name, each.input, each.output, each.error) for each in found if type(each) is StepEvent] == steps
    assert [each.input_tokens for each in found if type(each) is ModelEvent] == tokens


def test_spans_of_no_tool_and_no_scope_give_nothing():
    chat = span({"gen_ai.operation.name": "chat", "gen_ai.tool.name": "search"})
    merged = span(TOOL | {"gen_ai.tool.name": "(merged tools)"})
    assert events(chat, merged, span({}, parentSpanId=""), span({"openinference.span.kind": "LLM"}), scope=None) == []


def test_the_nearest_scope_run_and_agent_count():
    resource = {"keystate.scope": "outer", "keystate.run": 17, "service.name": "shop"}
    own = {"keystate.scope": "inner", "keystate.run": "r", "keystate.agent": "ada", "gen_ai.agent.name": "Ada L."}
    found = events(span(TOOL | own), span(), resource=resource)
    assert [(each.scope, each.run, each.agent) for each in found] == [("inner", "r", "ada"), ("outer", "17", "shop")]
    assert events(span(), resource={"service.name": "unknown_service:python"})[0].agent is None


def test_an_error_is_told_by_the_status_and_the_exception():
    thrown = {"name": "exception", "attributes": attributes({"exception.type": "KeyError", "exception.message": "x"})}
    failed, long = events(span(status={"code": 2}, events=[thrown]), span(status={"code": 2, "message": "y" * 10**6}))
    assert failed.error == StepError(message="x")
    assert long.error.message == "y" * 1999 + "…"


def test_withheld_content_is_absent_and_so_never_a_repeat():
    hidden = {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    adk = TOOL | {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}
    assert {(step.input, step.output) for step in events(span(hidden), span(adk), span())} == {(UNSET, UNSET)}


@pytest.mark.parametrize("limits", [DEFAULT_LIMITS, Limits(event_bytes=2048)])
def test_oversized_content_is_hashed_and_still_compares(limits):
    large = '"é' * 300_000
    first, same, other = events(
        *(span(TOOL | {ARGUMENTS: text, RESULT: large}) for text in (large, large, large + "!")), limits=limits
    )
    assert first.input == same.input != other.input
    assert first.output["bytes"] == 1_200_002
    assert first.output["start"].startswith('"\\"é')


def test_content_that_an_event_cannot_hold_stays_text():
    deep, cut_short = "[" * 64 + "]" * 64, '{"q": "cut sho'
    first, second = events(
        span(TOOL | {ARGUMENTS: deep, RESULT: cut_short}),
        span() | {"attributes": [*attributes(TOOL), {"key": RESULT, "value": {"doubleValue": "Infinity"}}]},
    )
    assert (first.input, first.output, second.output) == (deep, cut_short, None)


def test_half_an_emoji_does_not_cost_the_span():
    (step,) = read(json.dumps(traces(span(TOOL | {RESULT: "😀 \\ud83d \ud83d"}))).encode())
    assert step.output == "😀 \\ud83d \ufffd"


def test_evaluations_become_reports():
    results = [
        evaluation(name="relevance", **{"score.value": 0.0, "score.label": "poor"}),
        evaluation(name="tone", **{"score.label": "polite"}),
        evaluation(name="tone"),
    ]
    score, label, refused = events(span({"gen_ai.agent.name": "the one judged"}, events=results))
    assert (score.state, score.value, score.agent, label.value) == ("relevance", 0.0, None, "polite")
    assert score.id != label.id
    assert "'tone' has no score" in refused.reason


def test_a_root_ends_the_run_only_when_asked_and_after_its_children():
    spans = [span({}, end=5, parentSpanId="", status={"code": 2}), span(end=9), span(end=2)]
    assert [type(each) for each in events(*spans)] == [StepEvent, StepEvent]
    early, late, end = events(*spans, root_ends_run=True)
    assert (early.time < late.time, type(end), end.outcome) == (True, EndEvent, "failure")
    assert events(spans[0], root_ends_run=True, scope=None) == []


def test_a_sender_can_say_which_span_ends_the_run():
    root, child = span({}, parentSpanId=""), span({})
    assert len(events(root, child, resource={"keystate.end": "true"})) == 1
    assert events(root, resource={"keystate.end": "false"}, root_ends_run=True) == []
    assert events(span({"keystate.end": True}))[0].outcome == "success"


def test_a_huge_name_on_the_resource_is_not_copied_into_every_rejection():
    found = events(span(), span(), resource={"keystate.run": "r" * 100_000})
    assert [("keystate.run" in each.reason, len(each.raw) < 500) for each in found] == [(True, True)] * 2
