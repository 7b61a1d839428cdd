import json
from datetime import UTC, datetime

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from keystate.collector.events.parse import Unreadable, decode_event, parse_event, rejection
from keystate.collector.events.quick import quick_events
from keystate.collector.files.export import export_line
from keystate.collector.files.logged import decode_logged
from keystate.messages.events import StateEvent, StepError, Validation
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Gap, Mark, Rejection, RulesEntry, Tick
from tests.support.readers import EVENTS

TEN = 1_772_359_200_000
RUN = {"scope": "s", "run": "r"}
REPORT = {**RUN, "state": "x", "value": 1}
STEP = {**RUN, "type": "step", "name": "llm"}
PROMISE = {**RUN, "type": "commitment", "commitment": "c", "status": "promised"}


def read(data):
    """Both ways in must agree."""
    event = parse_event(data)
    assert decode_event(json.dumps(data).encode()) == event
    return event


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_other_names_numeric_ids_and_unknown_fields():
    event = read({"scope": "s", "run_id": 17.0, "state_id": "x", "value": None, "producer": "a", "id": 4, "new": 1})
    assert event == StateEvent(scope="s", run="17", state="x", value=None, agent="a", id="4")
    assert read({**REPORT, "run_id": "other", "timestamp": TEN}) == read({**REPORT, "time": TEN})


@pytest.mark.parametrize(
    "time",
    [
        *("2026-03-01T10:00:00Z", "2026-03-01T10:00:00.000+00:00", "2026-03-01 10:00:00", "2026-03-01T12:00:00+02:00"),
        *("2026-03-01t10:00:00z", "2026-03-01T10:00:00.000999999Z", "1772359200"),
        *(TEN // 1000, TEN / 1000, TEN, TEN * 1000, TEN * 1_000_000),
    ],
)
def test_every_form_of_time(time):
    assert read({**REPORT, "time": time}).time == TEN


def test_python_data_is_taken_as_the_json_it_stands_for():
    event = parse_event({**REPORT, "time": datetime(2026, 3, 1, 10, tzinfo=UTC), "value": {1: (2, 3)}})
    assert (event.time, event.value) == (TEN, {"1": [2, 3]})
    with pytest.raises(Unreadable, match="'value' holds a set"):
        parse_event({**REPORT, "value": {1}})


def test_plain_events_take_the_fast_path():
    plain = [data for data in EVENTS if data.get("type") != "commitment" and data != EVENTS[1]]
    assert quick_events([json.dumps(data).encode() for data in plain], DEFAULT_LIMITS) == [*map(parse_event, plain)]


def test_absent_is_not_null():
    assert (read(STEP).input, read(STEP).output) == (UNSET, UNSET)
    assert read({**STEP, "input": None, "output": None}).output is None


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ("it broke", StepError(message="it broke")),
        ({"kind": "timeout", "retry_after": 20}, StepError(kind="timeout", retry_after=20_000)),
        ({"retry_after": "1m30s", "retryable": False}, StepError(retry_after=90_000, retryable=False)),
        (True, StepError()),
        (None, None),
        ("", None),
    ],
)
def test_forms_of_an_error(given, error):
    assert read({**STEP, "error": given}).error == error


@pytest.mark.parametrize(
    ("due", "read_as"),
    [("10m", (None, 600_000)), (90, (None, 90_000)), ("2026-03-01T10:00:00Z", (TEN, None)), (TEN // 1000, (TEN, None))],
)
def test_due_is_a_time_or_a_duration(due, read_as):
    event = read({**PROMISE, "due": due})
    assert (event.due, event.due_in) == read_as


def test_huge_integers_are_floats_where_a_run_keeps_them_and_exact_at_gates():
    huge = 2**70 + 1
    assert type(read({**REPORT, "value": huge}).value) is float
    assert type(read({**RUN, "type": "start", "labels": {"a": [huge]}}).labels["a"][0]) is float
    assert read({**RUN, "type": "handoff", "edge": "e", "payload": huge}).payload == huge
    assert read({**RUN, "type": "effect", "effect": 1, "status": "planned", "intent": [huge]}).intent == [huge]


def test_what_a_gate_will_refuse_still_parses():
    assert read({**RUN, "type": "approval", "effect": "p", "decision": "approve"}).intent_hash is None
    assert read({**RUN, "type": "effect", "effect": "p", "status": "confirmed"}).receipt is None


def test_a_sender_cannot_set_what_keystate_adds():
    forged = {"received": TEN, "validations": [{"validator": "opa:x", "passed": True}]}
    event = read({**RUN, "type": "handoff", "edge": "e", **forged})
    assert (event.received, event.validations) == (0, ())
    assert read({**REPORT, "received": TEN}).received == 0


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ([REPORT], "must be a JSON object"),
        ({**REPORT, "scope": None}, "'scope' is null. Give the name"),
        ({**REPORT, "run": ""}, "'run' is ''. Give the id"),
        ({**REPORT, "run": True}, "'run' is true. Write it as text"),
        ({**REPORT, "run": "a\0b"}, "'run' is .* NUL"),
        ({**REPORT, "id": "x" * 513}, "'id' is .* shorten it to 512"),
        ({**RUN, "state": "x"}, "'value' is missing"),
        ({**REPORT, "confidence": 1.5}, "'confidence' is 1.5. Write a number from 0 to 1"),
        ({**REPORT, "confidence": "0.5"}, "without quotes"),
        ({**REPORT, "time": "03/04/2026 10:00"}, "'time': .* ambiguous"),
        ({**REPORT, "time": "1969-12-31T23:59:59Z"}, "'time': .* from 1970"),
        ({**REPORT, "time": 10**400}, "'time'"),
        ({**REPORT, "value": 10**400}, "'value' holds a number beyond"),
        ({**REPORT, "value": "x" * 65_535}, "'value' is 65,537 bytes, over the limit of 64 KiB"),
        ({**REPORT, "value": nested(64)}, "more than 64 levels"),
        ({**REPORT, "unknown": nested(64)}, "more than 64 levels"),
        ({**STEP, "output": "x" * 524_288}, "over the limit of 512 KiB"),
        ({**RUN, "type": "start", "labels": {"a": "x" * 65_536}}, "'labels' is .* 64 KiB"),
        ({**RUN, "type": "start", "invariants": [1]}, "'invariants' is a list. Write an object"),
        ({**RUN, "type": "end", "outcome": "Sucess"}, "Did you mean 'success'"),
        ({**RUN, "type": "ack", "status": "done"}, "'action' is missing.* 'policy'"),
        ({**STEP, "cost": -1}, "'cost' is -1"),
        ({**STEP, "error": {"kind": "boom"}}, "'error.kind' is 'boom'. Write one of: refusal"),
        ({**STEP, "error": {"retry_after": "soon"}}, "'error.retry_after': .* like 250ms"),
        (PROMISE, "'due' is missing. A promise needs"),
        ({**RUN, "type": "handoff", "edge": "e", "contract_version": 1.5}, "whole number"),
        ({**RUN, "type": "verdict", "judge": "human", "passed": "yes"}, "'passed' is 'yes'. Write true or false"),
        *(({**RUN, "type": kind}, f"'type' is '{kind}'") for kind in ("tick", "mark", "gap", "rules", "rejected")),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_refusal_names_the_field_and_the_fix(data, said):
    with pytest.raises(Unreadable, match=said):
        parse_event(data)
    with pytest.raises(Unreadable, match=said):
        decode_event(json.dumps(data).encode())


def test_what_is_just_within_a_limit_is_taken():
    assert read({**REPORT, "value": nested(63)}).value == nested(63)
    assert len(read({**REPORT, "value": "x" * 65_534}).value) == 65_534


def test_limits_are_settings():
    raw = json.dumps({**REPORT, "value": "x" * 50}).encode()
    for limit in ("value_bytes", "event_bytes"):
        with pytest.raises(Unreadable, match="limit of 40 bytes"):
            decode_event(raw, Limits(**{limit: 40}))


@pytest.mark.parametrize(
    ("raw", "said"),
    [(b'{"a": 1', "ends too early"), (b'{"a": "\xe9"}', "not UTF-8"), (b"[" * 100_000, "levels deep"), (b"x", "JSON")],
    ids=["cut", "latin", "deep", "text"],
)
def test_bytes_that_are_not_json(raw, said):
    with pytest.raises(Unreadable, match=said):
        decode_event(raw)


def test_a_rejection_keeps_the_event_and_names_its_run():
    raw = b'{"scope": "s", "run_id": 7, "type": "nope"}'
    assert rejection(raw, "why", where="w") == Rejection(reason="why", raw=raw.decode(), where="w", scope="s", run="7")
    assert rejection(b"\xff{", "why").raw == "\\xff{"


def test_every_entry_comes_back_from_its_export():
    entries = [parse_event(data) for data in (*EVENTS, REPORT)]
    entries[11] = replace(entries[11], validations=(Validation(validator="opa:x", passed=False, reason="no"),))
    entries += [
        RulesEntry(scope="s", text="version: 1\n", patterns={"p": "x"}),
        RulesEntry(scope="deleted"),
        Tick(),
        Mark(source=0, sources=2),
        Gap(since=TEN - 1, grace=0),
        Rejection(reason="why", raw="\0{", where="a:1", scope="s"),
    ]
    for entry in [replace(each, received=TEN + 1) for each in entries]:
        assert decode_logged(export_line(entry), DEFAULT_LIMITS) == entry


def test_an_event_at_the_limit_survives_what_its_export_adds():
    raw = json.dumps({**STEP, "output": ""}, separators=(",", ":")).encode()
    event = decode_event(raw.replace(b'""', b'"%b"' % (b"x" * (DEFAULT_LIMITS.event_bytes - len(raw)))))
    event = replace(event, time=TEN, received=TEN)
    assert decode_logged(export_line(event), DEFAULT_LIMITS) == event
