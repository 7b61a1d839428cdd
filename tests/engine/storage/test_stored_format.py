"""Every release must open the state that earlier ones stored, and go on from it as they would have.

A sample is never changed. For a new format version, add one with `python -m tests.engine.storage.test_stored_format`.
"""

import gzip
import json
from base64 import b64decode, b64encode
from pathlib import Path
from random import Random

import pytest

from keystate.engine import Key, Partition, SnapshotError
from keystate.engine.storage.snapshot import VERSION
from keystate.messages.chain import follows
from keystate.messages.log import decode_entry, encode_entry
from keystate.messages.records import encode_record
from tests.support.histories import random_history, steady_history
from tests.support.restoring import Store
from tests.support.transcripts import apply, brief, event

SAMPLES = Path(__file__).parent / "stored"


def read(path):
    sample = json.loads(gzip.decompress(path.read_bytes()))
    return sample | {"state": [(Key(*key), b64decode(value)) for key, value in sample["state"]]}


def outline(records):
    return [f"{brief(r)} {r.seq and r.run} {r.seq} {getattr(r, 'id', '')}" for r in records]


def without_corrected(lines):
    """Version 1 blamed these runs for a shortened ttl, or said that they recovered when a criterion was loosened."""
    first_edit = 13
    return lines[:first_edit] + [line for line in lines[first_edit:] if line.split(" ")[-3] not in set("ahikl")]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_sample_opens_and_goes_on(version):
    sample = read(SAMPLES / f"v{version}.json.gz")
    kinds = {key.part.partition("/")[0] for key, _ in sample["state"]}
    assert kinds >= {"clock", "rules", "run", "ended", "ids", "steps", "effect", "answer"}
    partition = Partition(stored=sample["state"])
    records = [record for entry in sample["log"] for record in apply(partition, decode_entry(entry))]
    compared = without_corrected if version == 1 else list
    assert compared(outline(records)) == compared(sample["then"])


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_journal_opens_and_goes_on(version):
    sample = read(SAMPLES / f"v{version}-journal.json.gz")
    assert len(Store(sample["state"]).pages()) > 1
    partition = Partition(stored=sample["state"])
    records = [record for entry in sample["log"] for record in apply(partition, decode_entry(entry))]
    assert outline(records) == sample["then"]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_chain_still_verifies(version):
    chain = [json.loads(text) for text in read(SAMPLES / f"v{version}.json.gz")["chain"]]
    assert len(chain) > 20
    assert all(follows(before and before["hash"], after) for before, after in zip([None, *chain], chain, strict=False))


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [(lambda value: bytes([VERSION + 1]) + value[1:], "Upgrade keystate"), (lambda value: value[:-3], "is damaged")],
)
def test_state_that_cannot_be_read_is_refused(spoil, advice):
    state = read(SAMPLES / "v1.json.gz")["state"]
    with pytest.raises(SnapshotError, match=advice):
        Partition(stored=[(key, spoil(value) if key.part == "run" else value) for key, value in state])


def write_sample(name, before, after, **options):
    store, records = Store(), []
    partition = store.open(**options)
    for start in range(0, len(before), 100):
        records += [record for entry in before[start : start + 100] for record in apply(partition, entry)]
        store.save(partition)
    chain = [record for record in records if record.run == "a" and record.seq]
    sample = {
        "state": [(key, b64encode(value).decode()) for key, value in store.items()],
        "chain": [encode_record(record).decode() for n, record in enumerate(chain) if record.seq == n + 1],
        "log": [encode_entry(entry).decode() for entry in after],
        "then": outline(record for entry in after for record in apply(partition, entry)),
    }
    if not (path := SAMPLES / f"{name}.json.gz").exists():
        path.write_bytes(gzip.compress(json.dumps(sample).encode(), mtime=0))


if __name__ == "__main__":
    log = random_history(Random(1), 900, runs=tuple("abcdefghijkl"))
    ended = event(log[699].received, {"run": "over", "type": "end", "outcome": "success"})
    write_sample(f"v{VERSION}", [*log[:700], ended], log[700:])
    log = steady_history(Random(1), 2000, runs=100)
    write_sample(f"v{VERSION}-journal", log[:1500], log[1500:], journal=True)
