import pytest

from keystate.engine import OutagePolicy, Partition, describe
from keystate.messages.log import Gap, Mark, Tick
from keystate.messages.records import decode_record, encode_record
from tests.support.restoring import Store
from tests.support.transcripts import GRACE, RUN, SCOPE, ZERO, apply, load_transcripts

every_transcript = pytest.mark.parametrize("transcript", load_transcripts(), ids=lambda transcript: transcript.name)


def straight(transcript):
    partition = Partition()
    return [record for entry in transcript.entries() for record in apply(partition, entry)]


@every_transcript
def test_it_gives_the_expected_records(transcript):
    records = straight(transcript)
    assert transcript.told(records) == transcript.expected
    assert [encode_record(decode_record(encode_record(r))) for r in records] == [encode_record(r) for r in records]


@every_transcript
def test_a_restart_after_every_entry_changes_nothing(transcript):
    store, records = Store(), []
    for entry in transcript.entries():
        partition = store.open()
        records += apply(partition, entry)
        store.save(partition)
        if (scope := partition.scopes.get(SCOPE)) and (parts := store.parts(SCOPE, RUN)):
            assert describe(scope, RUN, parts, partition.clock).seq == max(r.seq or 0 for r in life(records))
    assert records == straight(transcript)


def life(records):
    own = [record for record in records if record.run == RUN and record.seq]
    return own[max(n for n, record in enumerate(own) if record.seq == 1) :]


@every_transcript
def test_ticks_and_marks_give_a_run_the_same_records(transcript):
    partition, records, beat = Partition(watch=OutagePolicy(grace=GRACE)), [], ZERO

    def beat_at(at):
        for entry in (Tick(received=at), Mark(received=at, source=0, sources=1)):
            records.extend(partition.apply(entry))

    for entry in transcript.entries():
        until = entry.since if isinstance(entry, Gap) else entry.received
        while beat < until:
            beat_at(beat := min(beat + 5000, until))
        if isinstance(entry, Gap):
            beat_at(beat := entry.received)
        else:
            records += apply(partition, entry)
    assert [r for r in records if r.scope] == [r for r in straight(transcript) if r.scope]
