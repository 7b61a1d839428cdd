"""The scenarios that every runtime must pass, each written as an export and replayed from that file."""

import pytest

from keystate.collector.files.export import export_line
from keystate.messages.times import DAY
from keystate.rules import compile_scope
from keystate.runtime.replay import replay
from tests.support.transcripts import load_transcripts


@pytest.mark.parametrize("transcript", load_transcripts(), ids=lambda transcript: transcript.name)
def test_scenario(transcript, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"\n".join(map(export_line, transcript.exported())))
    assert transcript.told(replay([path])) == transcript.expected


def test_plain_events_in_csv_derive_what_a_server_would_log(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(
        "Time;Scope;Run;Type;Parent.Scope;Parent.Run;Again;Status;Until;Cost\n"
        "2026-05-04T08:00:00Z;s;top;start;;;;;;\n"
        "2026-05-04T08:00:01Z;s;sub;start;s;top;yes;;;\n"
        "2026-05-04T08:00:02Z;s;sub;model;;;;;;0,5\n"
        "2026-05-04T08:00:03Z;s;sub;wait;;;;started;2h;\n"
    )
    records = replay([path], {"s": compile_scope("version: 1\nscope: s")}, linger=DAY)
    ended = [(r.run, r.time[11:19], r.summary.cost) for r in records if getattr(r, "summary", None)]
    assert ended == [("sub", "10:00:03", 0.5), ("top", "11:00:03", 0.5)]
