"""The scenarios that every runtime must pass, each written as an export and replayed from that file."""

import pytest

from keystate.collector.files.export import export_line
from keystate.runtime.replay import replay
from tests.support.transcripts import load_transcripts


@pytest.mark.parametrize("transcript", load_transcripts(), ids=lambda transcript: transcript.name)
def test_scenario(transcript, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"\n".join(map(export_line, transcript.exported())))
    assert transcript.told(replay([path])) == transcript.expected
