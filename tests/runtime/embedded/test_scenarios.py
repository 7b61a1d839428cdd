"""The suite that every runtime passes, through the commit step, with a restart from the database after each entry."""

from contextlib import closing

import pytest

from keystate.api.ports import Batch
from keystate.messages.events import BaseEvent
from keystate.messages.log import Gap, RulesEntry
from keystate.messages.times import DAY
from keystate.rules import compile_scope
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.store import Store
from tests.runtime.embedded.shop import assert_replays
from tests.support.transcripts import GRACE, load_transcripts


def commit(store, entry, now, gap=1000 * DAY):
    committer = Committer(store, lambda: now, gap=gap, grace=GRACE)
    batches = [Batch("test", [entry], [b"{}"])] if isinstance(entry, BaseEvent) else []
    rules = None
    if isinstance(entry, RulesEntry):
        rules = Rules({entry.scope: compile_scope(entry.text)} if entry.text else {})
    return committer.commit(batches, rules)[0].records


@pytest.mark.parametrize("transcript", load_transcripts(), ids=lambda transcript: transcript.name)
def test_scenario(transcript, tmp_path):
    (tmp_path / "data").mkdir()
    records = []
    with closing(Store(tmp_path / "data")) as store:
        for entry in transcript.entries():
            if isinstance(entry, Gap):
                records += commit(store, None, entry.since) + commit(store, None, entry.received, gap=0)
            else:
                records += commit(store, entry, entry.received)
    assert transcript.told(records) == transcript.expected
    assert len(assert_replays(tmp_path / "data")) == len(records)
