"""What must hold of the readers for any bytes at all. The fuzzer and the tests share it."""

import gzip
import json
from contextlib import suppress

from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.body import split_body
from keystate.collector.events.parse import decode_event, parse_event, rejection
from keystate.collector.events.quick import quick_events
from keystate.collector.files.export import export_line
from keystate.collector.files.logged import decode_logged
from keystate.collector.files.merge import read_entries
from keystate.collector.transcripts.chat import ChatOptions
from keystate.collector.transcripts.files import import_chats
from keystate.messages.encoding import HALF_EMOJI
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.log import decode_entry, encode_entry

EVENTS = [
    {"scope": "s", "run": "r", "time": "2026-03-01T10:00:00Z", **fields}
    for fields in (
        {"state": "x", "value": 0.5, "confidence": 1, "agent": "a", "id": "1"},
        {"state": "x", "value": {"rows": [1, None, "é"]}},
        {"type": "start", "invariants": {"env": "staging"}, "labels": {"team": 7}},
        {"type": "end", "outcome": "success"},
        {"type": "stage", "stage": "write", "status": "started"},
        {"type": "ack", "policy": "p", "status": "failed", "note": "no luck"},
        {"type": "control", "command": "pause"},
        {"type": "step", "name": "llm", "input": None, "output": [], "cost": 2, "caller": "b", "version": "3"},
        {"type": "step", "name": "llm", "error": {"kind": "timeout", "retryable": False, "retry_after": "1.5s"}},
        {"type": "commitment", "commitment": "c", "to": "b", "status": "promised", "due": "90s"},
        {"type": "commitment", "commitment": "c", "status": "promised", "due": "2026-03-02T00:00:00Z"},
        {"type": "handoff", "edge": "e", "payload": {"n": 2**70}, "context": {"objective": "x"}, "contract_version": 2},
        {
            "type": "effect",
            "effect": "p1",
            "name": "pay",
            "status": "planned",
            "intent": {"amount": 5},
            "evidence": [1],
        },
        {"type": "effect", "effect": "p1", "status": "confirmed", "receipt": "ch_1"},
        {"type": "approval", "effect": "p1", "decision": "approve", "intent_hash": "ab", "agent": "finance"},
        {"type": "verdict", "judge": "human", "passed": False},
        {"type": "step", "name": "f", "duration": "1w"},
        {"type": "model", "model": "m", "provider": "p", "input_tokens": 9, "cached_tokens": 0, "duration": "2.1s"},
        {"type": "model", "output_tokens": 3, "finish_reason": "length", "output": "a", "cost": 0.5, "error": {}},
        {"type": "handoff", "edge": "e", "authority": {"pay": {"amount": 5}}},
        {"type": "effect", "effect": "p1", "status": "confirmed", "receipt": "ch_1", "overrule": True, "note": "seen"},
        {"type": "challenge", "claim": "c1", "counter_evidence": "no rows", "missing_evidence": "a source"},
        {"type": "challenge", "claim": "c1", "status": "answered", "edge": "e", "evidence": 7},
    )
]
"""Some of every type."""

_CSV = 'Report\n\nTime;Scope;Run;State;Value;labels.a\n2026/03/01 9:00:00;s;1;x;0,5;\n1772359200;s;"a\nb";x;"[1]";7%\n'
_CHAT = {
    "reward": 1,
    "messages": [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}], "created": 5},
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "Error: no"}]},
    ],
}
SEEDS = [
    *(json.dumps(event).encode() for event in EVENTS),
    json.dumps(EVENTS[:3], indent=1).encode(),
    b'{"type":"gap","since":1,"grace":"30s","received":20}\n{"type":"mark","source":0,"sources":1,"received":3}',
    b'{"type":"rules","scope":"s","text":"x","patterns":{},"received":1}\n{"type":"rejected","raw":"","received":1}',
    _CSV.encode(),
    _CSV.encode("utf-16"),
    gzip.compress(json.dumps(EVENTS[0]).encode(), mtime=0),
    json.dumps(_CHAT).encode(),
]


def check_readers(data, path):
    with suppress(Unreadable):
        for part in split_body(data):
            _check_event(part)
    path.write_bytes(data)
    with suppress(UnreadableFile):
        entries = list(read_entries([path]))
        times = [entry.received for entry in entries]
        assert times == sorted(times)
        assert all(time >= 0 for time in times)
        for entry in entries:
            assert decode_logged(export_line(entry), DEFAULT_LIMITS) == entry
    with suppress(UnreadableFile):
        list(import_chats([path], ChatOptions("s")))


def _check_event(raw):
    try:
        event = decode_event(raw)
    except Unreadable as error:
        encode_entry(rejection(raw, str(error)))
        return
    assert decode_entry(encode_entry(event)) == event
    _same(event, lambda: parse_event(json.loads(raw.decode(errors=HALF_EMOJI))))
    if logged := quick_events([raw], DEFAULT_LIMITS, logged=True)[0]:
        _same(logged, lambda: decode_logged(raw, DEFAULT_LIMITS))


def _same(event, read_otherwise):
    try:
        other = read_otherwise()
    except Unreadable as error:
        raise AssertionError(f"only one path refuses it: {error}") from None
    assert other == event
