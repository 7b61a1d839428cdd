"""What a partition's owner makes of its log, on made-up time."""

import json
from hashlib import sha256
from types import SimpleNamespace

import msgspec
import pytest

from keystate.messages.log import Gap
from keystate.messages.records import ActionRecord, BlindRecord, ClearedRecord, kind_of
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.services.collector.reports import Sorting
from keystate.runtime.cluster.services.engine.partition import PartitionProcessor
from keystate.runtime.cluster.topics.batches import EntryBatch, pack
from keystate.runtime.cluster.topics.outages import Notice, Outage
from tests.runtime.cluster.made_up import MadeUp
from tests.support.transcripts import SCOPE, ZERO, load_transcripts, rules

RULES = "states: {x: {criteria: {healthy: value > 0}}}"


@pytest.mark.parametrize("transcript", load_transcripts(), ids=lambda transcript: transcript.name)
def test_each_scenario_gives_its_records(transcript):
    entries = transcript.entries()
    has_gap = any(isinstance(entry, Gap) for entry in entries)
    assert transcript.told(MadeUp(gap="10s" if has_gap else "1000d").feed(entries).records) == transcript.expected


def report(run, **fields):
    return {"scope": SCOPE, "run": run, "type": "step", "name": "work", **fields}


def forward(owner, *messages):
    """Each message is an offset, the milliseconds after ZERO at which it was appended, and what it holds."""
    sorting = Sorting(owner.settings, 0, 1)
    sorting.add(
        [
            SimpleNamespace(
                offset=offset,
                timestamp=ZERO + after,
                timestamp_type=1,
                headers=(),
                value=sent if isinstance(sent, bytes) else json.dumps(sent).encode(),
            )
            for offset, after, sent in messages
        ]
    )
    entry_batches = sorting.batches(0)
    for entry_batch in entry_batches:
        owner.take(ZERO + 1000, entry_batch)
    owner.commit()
    return entry_batches


def heard(owner):
    """Sending a run's end twice shows as an `ignored` record."""
    return [(record.run, kind_of(record)) for record in owner.records if getattr(record, "status", "") != "started"]


def end(run):
    return {"scope": SCOPE, "run": run, "type": "end", "outcome": "success"}


@pytest.fixture
def owner():
    return MadeUp().feed([rules(RULES)])


def test_what_a_collector_sends_again_is_dropped(owner):
    forward(owner, (0, 10, end("a")), (1, 10, end("b")))
    forward(owner, (0, 10, end("a")), (1, 10, end("b")), (2, 10, end("c")))
    assert heard(owner) == [("a", "run"), ("b", "run"), ("c", "run")]


def test_a_recreated_topic_loses_nothing(owner):
    forward(owner, (500, 10, end("a")))
    forward(owner, (0, 20, end("b")), (1, 20, end("c")))
    forward(owner, (1, 20, end("c")))
    assert [run for run, _ in heard(owner)] == ["a", "b", "c"]


def test_a_broker_whose_clock_fell_neither_loses_nor_repeats(owner):
    messages = (0, 50, end("a")), (1, 40, end("b"))
    for _ in range(2):
        forward(owner, messages[0])
        forward(owner, messages[1])
    assert [run for run, _ in heard(owner)] == ["a", "b"]


def test_the_rest_of_a_message_that_was_half_forwarded_is_taken(owner):
    batch = [end(f"r{number}") | {"padding": "x" * 100_000} for number in range(8)]
    first, *rest = forward(MadeUp(), (7, 10, batch))
    assert rest
    owner.take(ZERO + 1000, first)
    forward(owner, (7, 10, batch))
    assert heard(owner) == [(f"r{number}", "run") for number in range(8)]


def test_received_never_falls(owner):
    for after, run in ((900, "a"), (100, "b")):
        (entry_batch,) = forward(MadeUp(), (after, after, end(run)))
        owner.take(ZERO + after, msgspec.structs.replace(entry_batch, source=None))
    assert {record.time for record in owner.commit().records} == {"2026-05-04T08:00:00.900Z"}


@pytest.mark.parametrize(
    "sent",
    [
        {"type": "control", "command": "abort"},
        {"type": "handoff", "edge": "e"},
        {"type": "effect", "effect": "p", "status": "sent"},
        {"type": "approval", "effect": "p", "decision": "approve", "agent": "finance"},
        {"type": "verdict", "judge": "human", "passed": True},
        {"type": "tick"},
        {"type": "rules", "text": "version: 1"},
    ],
    ids=lambda sent: sent["type"],
)
def test_what_needs_a_known_sender_cannot_come_through_kafka(owner, sent):
    forward(owner, (3, 10, {"scope": SCOPE, "run": "a", **sent}))
    (record,) = owner.records
    assert (kind_of(record), record.where) == ("rejected", "keystate.reports partition 0 offset 3")


def test_rejects_keep_their_bytes_whoever_refuses_them(owner):
    sent = [b"\xff\x00 not JSON", b'{ "scope": "unheard-of", "run": 7, "state": "x", "value": 1, "extra": [1] }']
    forward(owner, *((offset, 10, raw) for offset, raw in enumerate(sent)))
    kept = [(value, headers) for topic, _, value, headers in owner.mail if topic == "rejected"]
    assert [value for value, _ in kept] == sent
    assert b"unheard-of" in kept[1][1]["reason"]


def test_an_oversized_reject_keeps_its_beginning_hash_and_offset(owner):
    raw = b"\x01" * 3_000_000
    (entry_batch,) = forward(owner, (41, 10, raw))
    ((value, headers),) = [(value, headers) for topic, _, value, headers in owner.mail if topic == "rejected"]
    assert value == raw[: 512 * 1024]
    assert (headers["size"], headers["sha256"]) == (b"3000000", sha256(raw).hexdigest().encode())
    assert headers["where"].endswith(b"offset 41")
    assert len(pack(entry_batch)) < owner.settings.message_bytes


@pytest.mark.parametrize("stray", [b"", json.dumps(end("a")).encode(), b"KS\x01\xc1"])
def test_a_stray_message_in_the_log_is_rejected(owner, stray):
    owner.take(ZERO + 5, stray)
    (record,) = owner.commit().records
    assert "Send events to keystate.reports" in record.reason


def test_a_log_that_was_spread_otherwise_or_is_newer_stops_the_service(owner):
    with pytest.raises(Halt, match="laid out for 4"):
        owner.take(ZERO, EntryBatch(partitions=4, entries=[]))
    with pytest.raises(Halt, match="newer version"):
        owner.take(ZERO, b"KS\x02anything")


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        (b"position", b'{"version": 2}', "newer version"),
        (b"position", b"{", "Cannot restore"),
        (b"position", None, "not their position"),
        (b"position", b'{"version": 1, "partitions": 3}', "laid out for 3"),
        (b'["","","clock"]', b"\x7f", "Upgrade keystate"),
        (b"stray", b"x", "never wrote"),
    ],
)
def test_state_that_cannot_be_used_stops_the_service(owner, key, value, told):
    stored = {key: value for key, value in (owner.stored | {key: value}).items() if value}
    with pytest.raises(Halt, match=told):
        PartitionProcessor(owner.settings, 0, 1, stored)


def test_a_run_that_outgrows_its_limit_does_not_stop_the_partition():
    owner = MadeUp(max_run_bytes=20_000).feed([rules(RULES)])
    large = {"scope": SCOPE, "run": "big", "state": "x", "value": "x" * 30_000}
    forward(owner, (0, 10, large), (1, 10, end("small")))
    assert [record.command for record in owner.records if isinstance(record, ActionRecord)] == ["quarantined"]
    assert heard(owner)[-1] == ("small", "run")


def test_a_run_is_written_once_a_transaction(owner):
    forward(owner, *((offset, 10, report("a")) for offset in range(50)))
    assert [key for _, key, _, _ in owner.mail].count(b'["story","a","run"]') == 1


def went_blind(partition, time):
    fields = {"policy": None, "type": "alert", "tier": 0, "attempt": 1, "target": None, "rules": None}
    alert = ActionRecord(time=time, id=f"{partition}@{time}", command="blind", parameters={}, reason="", **fields)
    return Notice(partition=partition, records=[BlindRecord(time=time, reason="", since="0", until=None), alert])


def saw_again(partition, time):
    return Notice(partition=partition, records=[ClearedRecord(time=time, command="blind", reason="", actions=["own"])])


def test_an_outage_is_one_alert_and_one_resolve_however_many_partitions_tell_of_it():
    outage = Outage()
    notices = [went_blind(1, "1"), went_blind(0, "2"), saw_again(1, "5"), saw_again(0, "6")]
    late = [went_blind(2, "3"), saw_again(2, "8")]
    said = [outage.merge(notice) for notice in [*notices, *late, went_blind(0, "9")]]
    kinds = [[kind_of(record) for record in records] for records in said]
    assert kinds == [["blind", "action"], [], [], ["cleared"], [], [], ["blind", "action"]]
    assert said[3][0].actions == [said[0][1].id]
