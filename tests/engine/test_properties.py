import json
import os
import subprocess
import sys
from collections import Counter
from random import Random
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keystate.engine import Partition, describe
from keystate.messages.chain import follows
from keystate.messages.events import EffectEvent
from keystate.messages.log import Tick
from keystate.messages.records import Record, decode_record, encode_record, kind_of
from tests.support.histories import gate_history, random_history
from tests.support.random_scopes import random_log
from tests.support.restoring import Store
from tests.support.transcripts import SCOPE, apply

histories = st.integers(0, 2**32).map(lambda seed: random_history(Random(seed), 250))


def judged(log):
    partition = Partition()
    return [record for entry in log for record in apply(partition, entry)]


@settings(max_examples=25)
@given(histories, st.randoms(use_true_random=False))
def test_any_batch_size_and_a_restore_at_any_point_give_the_same_records(log, random):
    store, records = Store(), []
    partition = store.open()
    for entry in log:
        records += apply(partition, entry)
        if random.random() < 0.2:
            store.save(partition)
            if random.random() < 0.15:
                live, partition = partition.live_runs, store.open()
                assert partition.live_runs == live
    assert list(map(encode_record, records)) == list(map(encode_record, judged(log)))


def test_keys_receipts_and_challenges_come_out_alike_with_a_restore_at_any_point():
    def claimed(partition, entry):
        return apply(partition, partition.claim_key(entry) if isinstance(entry, EffectEvent) else entry)

    seen = Counter()
    for seed in range(12):
        random, store, steady = Random(seed), Store(), Partition()
        partition = store.open()
        for entry in gate_history(random, 300):
            records = claimed(steady, entry)
            assert list(map(encode_record, claimed(partition, entry))) == list(map(encode_record, records))
            seen.update((kind_of(record), getattr(record, "status", None)) for record in records)
            seen["held"] += any(getattr(record, "held_by", None) for record in records)
            assert not any(getattr(record, "command", None) == "quarantined" for record in records)
            store.save(partition)
            if random.random() < 0.03:
                partition = store.open()
    assert all(seen[each] for each in ("held", ("challenge", "accepted"), ("effect", "human_review"))), seen


@settings(max_examples=30)
@given(histories)
def test_a_run_is_judged_alike_with_any_neighbours_or_none(log):
    alone = [entry for entry in log if getattr(entry, "run", "r") == "r"]
    assert [r for r in judged(log) if r.run == "r"] == [r for r in judged(alone) if r.run == "r"]


@settings(max_examples=30)
@given(histories)
def test_ticks_change_nothing(log):
    ticked = [step for entry in log for step in (entry, Tick(received=entry.received))]
    assert judged(ticked) == judged(log)


@pytest.mark.parametrize("seed", range(100, 110))
def test_computing_only_what_changed_gives_what_computing_everything_gives(seed):
    """A restored run has every node marked, and all its timers to be worked out."""
    log, store, records = random_log(seed), Store(), []
    for entry in log:
        partition = store.open()
        records += partition.apply(entry)
        store.save(partition)
    assert records == judged(log)


def test_records_are_chained_in_order_and_every_page_is_closed():
    kinds = set()
    for seed in range(60):
        log = random_history(Random(seed), 250, runs=("r",))
        records = [json.loads(encode_record(record)) for record in judged(log)]
        assert all(encode_record(decode_record(text)) == text for text in map(encode_record, judged(log)))
        kinds.update(record["kind"] for record in records)
        assert [record["time"] for record in records] == sorted(record["time"] for record in records)
        previous, unclosed = None, set()
        for record in (record for record in records if "seq" in record):
            previous = None if record["seq"] == 1 else previous
            assert record["seq"] == (previous["seq"] + 1 if previous else 1)
            assert follows(previous and previous["hash"], record)
            assert record.get("command") != "quarantined", record["reason"]
            previous = record
            if record["kind"] == "action" and not record.get("final") and "effect" not in record["parameters"]:
                unclosed.add(record["id"])
            unclosed -= set(record.get("actions", ()))
            assert not (unclosed and record.get("status") == "ended")
        assert max(Counter(record["id"] for record in records if record["kind"] == "action").values()) == 1
    assert kinds == {kind.__struct_config__.tag for kind in get_args(Record)} - {"child", "challenge"}  # Tested apart.


@settings(max_examples=10)
@given(histories)
def test_a_stored_run_can_be_described_at_any_moment(log):
    store, ended = Store(), None
    partition = store.open()
    for entry in log:
        for record in apply(partition, entry):
            if record.run == "r" and kind_of(record) == "run":
                ended = record if record.status == "ended" else None
        store.save(partition)
        if (scope := partition.scopes.get(SCOPE)) and (parts := store.parts(SCOPE, "r")):
            standing = describe(scope, "r", parts, partition.clock, ended=ended)
            assert all(policy.reason for policy in standing.policies.values())
            assert {name for name, state in standing.states.items() if state.cause} == set(standing.causes)


def test_the_hash_seed_changes_nothing():
    program = (
        "from random import Random\n"
        "from tests.engine.test_properties import encode_record, judged, random_history\n"
        "for seed in range(5): print([encode_record(r) for r in judged(random_history(Random(seed), 300))])"
    )
    outputs = [
        subprocess.run(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, check=True
        ).stdout
        for seed in "12"
    ]
    assert outputs[0] == outputs[1]
    assert b"takeover" in outputs[0]
