"""The engine still gives the records that are kept in `golden/`, for random scopes and logs.

A line is a record in brief, and a checksum of all its fields. After a change that is meant to alter records, write
the files again with `python -m tests.engine.test_golden`, and read the diff.
"""

from pathlib import Path
from zlib import crc32

import pytest
from msgspec.structs import replace

from keystate.engine import OutagePolicy, Partition
from keystate.messages.records import encode_record
from tests.support.random_scopes import random_log
from tests.support.transcripts import brief

FOLDER = Path(__file__).with_name("golden")
SEEDS = range(24)


def lines(seed):
    watched = seed % 4 == 3
    partition = Partition(watch=OutagePolicy() if watched else None)
    records = [record for entry in random_log(seed, watched=watched) for record in partition.apply(entry)]
    # Without its place in the chain, so that one changed record changes one line.
    return [f"{r.run} {brief(r)} {crc32(encode_record(replace(r, seq=None, hash=None))):08x}" for r in records]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_records_are_the_golden_ones(seed):
    assert lines(seed) == (FOLDER / f"{seed}.txt").read_text().splitlines()


if __name__ == "__main__":
    for number in SEEDS:
        (FOLDER / f"{number}.txt").write_text("".join(f"{line}\n" for line in lines(number)))
