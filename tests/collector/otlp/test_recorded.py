"""One script, played by a local model server to real frameworks and their instrumentations.

The model calls `find` twice and gets nothing, `fell`, which raises, `ghost`, which does not exist, and `count`. Each of
its six answers takes 100 tokens (40 cached) and gives 10. With the OpenAI Agents SDK a handoff stands in for `ghost`.
Each sample names its library's version. Prompts, stack traces and routing spans are left out.
"""

import copy
import json
from pathlib import Path

import pytest
from msgspec import UNSET

from keystate.collector.otlp import from_json
from keystate.collector.otlp.events import Reading, translate_spans
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.limits import DEFAULT_LIMITS

SAMPLES = Path(__file__).with_name("samples")
ALL = ["find", "find", "fell", "ghost", "count"]
NO_GHOST = ["find", "find", "fell", "count"]
WHOLE, UNCACHED = (6, 600, 240, 60), (6, 600, 0, 60)
EXPECTED = {
    "adk_native": (ALL, WHOLE),
    "adk_openinference": (ALL, WHOLE),
    "agents_logfire": (NO_GHOST, WHOLE),
    "agents_openinference": (["find", "find", "fell", "handoff to counter", "count"], UNCACHED),
    "agents_openllmetry": (NO_GHOST, (6, 0, 0, 0)),
    "langgraph_langfuse": (ALL, WHOLE),
    "langgraph_openinference_twice": (ALL, WHOLE),
    "langgraph_openllmetry": (ALL, WHOLE),
    "llamaindex_openinference": (ALL, WHOLE),
    "llamaindex_openllmetry": (ALL, (0, 0, 0, 0)),
    "pydantic_v1": (ALL, UNCACHED),
    "pydantic_v3_approval_twice": (ALL, WHOLE),
    "pydantic_v5_approval": (ALL, WHOLE),
    "smolagents_openinference": ([*ALL, "final_answer"], UNCACHED),
    "strands_default": (ALL, WHOLE),
    "strands_latest": (ALL, WHOLE),
}


def taken(*requests):
    """What the engine takes of these requests: the first event of each id."""
    first = {}
    for request in requests:
        spans = from_json.read_traces(json.dumps(request).encode(), DEFAULT_LIMITS)
        for each in translate_spans(spans, Reading(limits=DEFAULT_LIMITS, scope="desk")).events:
            event = each.entry("", DEFAULT_LIMITS)
            first.setdefault(event.id, event)
    return [[each for each in first.values() if type(each) is kind] for kind in (StepEvent, ModelEvent)]


def one_by_one(request):
    found = [
        (int(span["endTimeUnixNano"]), group | {"scopeSpans": [library | {"spans": [span]}]})
        for group in copy.deepcopy(request)["resourceSpans"]
        for library in group["scopeSpans"]
        for span in library["spans"]
    ]
    return [{"resourceSpans": [group]} for _, group in sorted(found, key=lambda pair: pair[0])]


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_bytes())


def spend(models):
    tokens = ("input_tokens", "cached_tokens", "output_tokens")
    return len(models), *(sum(getattr(each, name) or 0 for each in models) for name in tokens)


@pytest.mark.parametrize("name", EXPECTED)
def test_every_framework_gives_the_scripts_calls_once(name):
    steps, models = taken(sample(name), sample(name))
    assert ([step.name for step in steps], spend(models)) == EXPECTED[name]
    assert all(bool(step.error) == (step.name in ("fell", "ghost")) for step in steps)
    assert all(each.duration is not None for each in [*models, steps[0]] if name != "llamaindex_openllmetry")


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"adk_native"}))
def test_wrappers_hide_neither_a_repeat_nor_an_empty_result(name):
    steps = {step.name: step for step in taken(sample(name))[0]}
    first, second = taken(sample(name))[0][:2]
    assert first.input == second.input
    assert first.input in ({"q": "oak"}, "oak")
    assert (first.output, second.output, steps["count"].output) == ([], [], {"trees": 12})
    assert "the saw is blunt" in steps["fell"].error.message or name.startswith("agents")
    assert "Traceback" not in steps["fell"].error.message


def test_content_that_adk_does_not_record_is_absent():
    assert {(step.input, step.output) for step in taken(sample("adk_native"))[0]} == {(UNSET, UNSET)}


@pytest.mark.parametrize("name", [name for name in EXPECTED if "twice" not in name])
def test_a_request_for_each_span_gives_the_same(name):
    assert taken(*one_by_one(sample(name))) == taken(sample(name))


def test_a_model_call_has_its_answer_and_its_cost():
    last = taken(sample("pydantic_v3_approval_twice"))[1][-1]
    assert (last.model, last.provider, last.finish_reason) == ("gpt-4o-2024-08-06", "openai", "stop")
    assert (last.output, last.cost) == ("Done.", 0.0003)
