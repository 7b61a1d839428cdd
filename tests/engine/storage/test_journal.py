"""With a journal, what is stored must always restore to just what storing every snapshot would."""

import copy
from random import Random

import pytest

from keystate.engine import RUN, Key, SnapshotError, caught_up
from keystate.engine.storage import journal, ledger
from keystate.messages.log import Tick
from tests.support.histories import steady_history
from tests.support.restoring import Store
from tests.support.transcripts import SCOPE, apply


def journalled(log, batch):
    store = Store()
    partition = store.open(journal=True)
    for number, entry in enumerate(log, 1):
        apply(partition, copy.copy(entry))
        if number % batch == 0:
            store.save(partition)
    return store


@pytest.mark.parametrize("seed", range(6))
def test_it_restores_to_what_snapshots_alone_would_hold(seed, monkeypatch):
    # Small chunks of ids, so that some fill and some are dropped while their run is behind.
    monkeypatch.setattr(ledger, "_CHUNK_BYTES", 16)
    monkeypatch.setattr(ledger, "_KEPT_BYTES", 48)
    random, plain, store, compared = Random(seed), Store(), Store(), 0
    reference, partition = plain.open(), store.open(journal=True)
    for entry in steady_history(random, 4000, runs=30):
        assert apply(partition, copy.copy(entry)) == apply(reference, copy.copy(entry))
        if random.random() < 0.03:
            plain.save(reference)
            store.save(partition)
            for key in (key for key in plain if key.part == RUN and random.random() < 0.2):
                assert caught_up(SCOPE, key.run, store[key], store.parts("", "")) == plain[key]
                assert (partition.newer_snapshot(SCOPE, key.run) or store[key]) == plain[key]
                compared += store[key] != plain[key]
            if random.random() < 0.3:
                assert store.drained() == plain
                partition = store.open(journal=True)
    assert compared > 100


def test_it_does_not_grow_with_history_and_spares_most_snapshots():
    runs, batch, store, saves, longest = 200, 100, Store(), 0, 0
    partition = store.open(journal=True)
    for number, entry in enumerate(steady_history(Random(1), 30_000, runs=runs, upsets=0), 1):
        apply(partition, entry)
        if number % batch == 0:
            before = dict(store)
            store.save(partition)
            saves += sum(key.part == RUN and value != before.get(key) for key, value in store.items())
            longest = max(longest, len(store.pages()))
    assert 1 < longest <= (runs + journal.NEIGHBOURS) * journal.REPORTS_A_SAVE / batch
    assert saves < 30_000 / 5


def test_light_traffic_leaves_no_journal():
    log = steady_history(Random(1), 600, runs=30, upsets=0)
    assert not journalled(log, journal.FEWEST_SAVES).pages()
    assert journalled(log, 100).pages()


def test_a_partition_without_a_journal_takes_one_over():
    log = steady_history(Random(1), 600, runs=30, upsets=0)
    store = journalled(log, 100)
    wanted, partition = store.drained(), store.open()
    for _ in range(30):
        partition.apply(Tick(received=partition.clock))
        store.save(partition)
    assert store == wanted


def test_a_missing_page_or_run_is_damage():
    store = journalled(steady_history(Random(1), 2000, runs=100, upsets=0), 100)
    numbers = sorted(int(key.part.removeprefix("journal/")) for key in store.pages())
    for lost in ([Key("", "", f"journal/{numbers[1]}")], [key for key in store if key.part == RUN]):
        with pytest.raises(SnapshotError, match="Restore it from a backup"):
            Store({key: value for key, value in store.items() if key not in lost}).open()
