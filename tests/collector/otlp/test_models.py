"""A model's span becomes a model call."""

import json

import pytest

from keystate.messages.events import StepError
from tests.api.inbound.senders import span, traces
from tests.collector.otlp.test_recorded import spend, taken

CHAT = {"gen_ai.operation.name": "chat"}


def usage(**counts):
    return CHAT | {f"gen_ai.usage.{name}": count for name, count in counts.items()}


def langfuse(details):
    return {"langfuse.observation.type": "generation", "langfuse.observation.usage_details": json.dumps(details)}


def call_of(said, **fields):
    (call,) = taken(traces(span(said, **fields)))[1]
    return call


@pytest.mark.parametrize(
    "said",
    [
        usage(prompt_tokens="1000", completion_tokens=50.0, cache_read_input_tokens=400),
        usage(input_tokens=100, output_tokens=50, cache_read_input_tokens=400, cache_creation_input_tokens=500),
        usage(input_tokens=600, output_tokens=50, cache_read_input_tokens=400, total_tokens=1050),
        langfuse({"input": 100, "output": 50, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 500}),
        langfuse({"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}}),
        {"ai.operationId": "ai.streamText.doStream", "ai.usage.inputTokens": 1000}
        | {"ai.usage.outputTokens": 50, "ai.usage.cachedInputTokens": 400},
    ],
)
def test_the_input_includes_the_cache_however_it_was_counted(said):
    assert spend([call_of(said)]) == (1, 1000, 400, 50)


@pytest.mark.parametrize(
    "said",
    [
        {"gen_ai.operation.name": "invoke_agent"},
        {"openinference.span.kind": "CHAIN"},
        {"ai.operationId": "ai.generateText"},
        {"gen_ai.operation.name": "chat", "logfire.span_type": "pending_span"},
    ],
)
def test_totals_and_copies_are_not_calls(said):
    assert taken(traces(span(said | {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 9}))) == [[], []]


def test_a_count_that_is_no_count_does_not_cost_the_call():
    assert spend([call_of(usage(input_tokens=-1, output_tokens="many") | {"operation.cost": "free"})]) == (1, 0, 0, 0)


def test_flattened_messages_and_vercels_name_for_a_provider():
    flat = {"gen_ai.completion.0.content": '{"ok": true}', "gen_ai.completion.0.finish_reason": "length"}
    call = call_of({"llm.request.type": "chat", "gen_ai.system": "openai.responses"} | flat)
    assert (call.output, call.finish_reason, call.provider) == ('{"ok": true}', "length", "openai")


def test_a_failed_call():
    call = call_of(CHAT | {"error.type": "APITimeoutError"}, status={"code": 2, "message": "Request timed out."})
    assert call.error == StepError(kind="timeout", message="Request timed out.")
