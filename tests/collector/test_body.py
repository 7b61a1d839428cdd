import json
import tracemalloc
from itertools import chain, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keystate.collector.errors import Unreadable
from keystate.collector.events import split
from keystate.collector.events.body import split_body
from keystate.collector.events.split import split_values

EVENTS = [{"a": 1, "b": {"c": '}]\\"'}}, {"a": [2, {"d": "é"}]}]
LINES = "\n".join(map(json.dumps, EVENTS))


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(EVENTS).encode(),
        json.dumps(EVENTS, indent=2).encode(),
        LINES.encode(),
        ("\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n") + "\r\n").encode(),
        LINES.encode("utf-16"),
        "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    ],
)
def test_every_form_of_body_gives_the_same_events(body):
    assert [json.loads(part) for part in split_body(body)] == EVENTS


def test_one_event_may_span_lines():
    assert [json.loads(part) for part in split_body(json.dumps(EVENTS[0], indent=2).encode())] == EVENTS[:1]


@pytest.mark.parametrize("broken", [b'{"a": NaN}', b'{"a": "no end}', b'{"a": 1', b"oops", b'{"a": "\xff"}'])
def test_a_broken_event_costs_only_itself(broken):
    parts = [b'{"a": 1}', broken, b'{"b": {"c": 2}}']
    assert split_body(b"\n".join(parts)) == parts
    assert split_body(b"[" + b",\n".join(parts) + b"]") == parts


@pytest.mark.parametrize(
    ("body", "said"),
    [(b" \n", "empty"), (b" " * (2**24 + 1), "16 MiB"), (b"1\n" * 5000, "too short"), (b"[" * 50_000, "nested")],
    ids=["empty", "large", "crumbs", "deep"],
)
def test_a_body_that_cannot_be_taken_at_all(body, said):
    with pytest.raises(Unreadable, match=said):
        split_body(body)


def test_a_value_that_never_ends_is_given_up_on(monkeypatch):
    with pytest.raises(Unreadable, match="longer than 1 KiB"):
        list(split_values(chain([b'[{"a": "'], repeat(b"x" * 100)), 1024))
    monkeypatch.setattr(split, "_MOST_BRACKETS", 100)
    with pytest.raises(Unreadable, match="over 100 brackets"):
        list(split_values(chain([b'[{"a": ['], repeat(b"[],")), 1024))


TEXT = st.text('"\\{}[],:#/\n é', max_size=6)
JSON = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(JSON, max_size=4), st.sampled_from([None, 0, 2]), st.integers(1, 9))
def test_the_scanner_agrees_with_a_json_parser_wherever_chunks_end(values, indent, step):
    text = json.dumps(values, indent=indent).encode()
    chunks = (text[at : at + step] for at in range(0, len(text), step))
    assert [json.loads(part) for _, part in split_values(chunks, 10_000)] == values


@pytest.mark.parametrize("body", [b"{}\n" * 600_000, b"[" + b"1," * 600_000 + b"1]"], ids=["lines", "array"])
def test_crumbs_are_refused_before_they_are_all_in_memory(body):
    tracemalloc.start()
    try:
        with pytest.raises(Unreadable, match="too short"):
            split_body(body)
        assert tracemalloc.get_traced_memory()[1] < 8 * len(body)
    finally:
        tracemalloc.stop()


def test_a_body_with_very_many_commas_or_lines_is_split_all_the_same():
    event = json.dumps({"value": [1] * 6000}).encode()
    assert split_body(b"[" + b" , ".join([event] * 100) + b"]") == [event] * 100
    assert split_body(event + b" \r\n" * 600_000 + event) == [event] * 2


def test_a_nan_does_not_spoil_a_large_array():
    event = json.dumps({"value": [1] * 6000, "cost": float("nan"), "note": "\ud83d"}).encode()
    assert split_body(b"[" + b",".join([event] * 50) + b"]") == [event] * 50
