import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from keystate.messages.chain import link
from keystate.runtime.embedded.database import DATABASE
from keystate.runtime.embedded.export import back_up


@pytest.fixture
def records(desk):
    desk.send(type="start", invariants={"ceiling": 1e21, "payee": "Zoë"})
    desk.send(state="order_found", value=True)
    gate = desk.claim("planned", evidence={"order": "A-1"})
    desk.claim("sent")
    desk.send(type="approval", effect="p1", decision="approve", intent_hash=gate["intent_hash"], agent="ann")
    desk.claim("sent")
    desk.claim("confirmed", receipt={"transfer": "T-9"})
    desk.send(type="end", outcome="success")
    desk.send(type="verdict", judge="machine", passed=True)
    return desk.server.records("refunds", desk.run)


@pytest.fixture
def verify(desk, tmp_path):
    def write_and_verify(records, *options):
        (tmp_path / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        arguments = ["audit", "refunds", desk.run, "--verify", "--file", tmp_path / "records.jsonl", *options]
        code, said = desk.command(*arguments, "--format", "json")
        faults = json.loads(said)["faults"]
        assert code == bool(faults)
        return faults

    return write_and_verify


def test_it_tells_who_approved_what_on_which_evidence_and_what_followed(desk, records):
    code, said = desk.command("audit", "refunds", desk.run, "--verify")
    story = [
        "[payer] refund p1 is planned",
        "REFUSED: `sent` for p1",
        "[ann] approved p1",
        '"facts": {"order": "A-1"}',
        "[payer] refund p1 is sent",
        '{"transfer": "T-9"}',
        "the run ended: success, verified",
        f"The chain of {len(records)} records is intact. Its last hash is {records[-1]['hash']}",
    ]
    assert (code, sorted(story, key=said.index)) == (0, story)
    assert desk.command("audit", "refunds", desk.run, "--verify", "--data", desk.server.data) == (0, said)


def test_every_changed_missing_repeated_or_moved_record_is_found(records, verify):
    assert verify(records) == []
    for at, record in enumerate(records):
        before, after, seq = records[:at], records[at + 1 :], at + 1
        assert verify([*before, record | {"agent": "mallory"}, *after])[0].startswith(f"record {seq} was changed")
        assert verify([*before, record, record, *after]) == [f"record {seq} is there twice"]
        if after:
            assert verify(before + after) == [f"record {seq} is missing, so record {seq + 1} cannot be checked"]
            assert "out of order" in verify([*before, after[0], record, *after[1:]])[0]


def test_a_record_damaged_in_any_field_is_a_fault_and_never_a_crash(desk, records, verify, tmp_path):
    for wrong in (None, [7], {"a": {}}):
        damaged = [dict.fromkeys(r, wrong) | {key: r[key] for key in ("kind", "scope", "run", "seq")} for r in records]
        assert len(verify(damaged)) == len(records)
        assert desk.command("audit", "refunds", desk.run, "--file", tmp_path / "records.jsonl")[0] == 0


def test_only_an_anchor_finds_a_chain_that_was_rewritten_or_a_file_that_was_cut(records, verify):
    forged, digest = [], b""
    for record in records:
        record = {key: "mallory" if value == "ann" else value for key, value in record.items() if key != "hash"}
        digest = link(digest, record)
        forged.append(record | {"hash": digest.hex()})
    anchor = records[-1]["hash"]
    for altered in (forged, records[:-1]):
        assert verify(altered) == []
        assert verify(altered, "--anchor", anchor) == [f"no record has the hash {anchor}"]
    assert verify(records, "--anchor", anchor) == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("DELETE FROM records WHERE run = :run AND seq = :last", "is missing from the end"),
        ("DELETE FROM records WHERE run = :run AND seq > 3", "are missing from the end"),
        ("UPDATE records SET body = CAST(replace(body, 'T-9', 'T-0') AS BLOB) WHERE run = :run", "was changed"),
        ("UPDATE records SET body = CAST('{' AS BLOB) WHERE run = :run AND seq = 2", "record 2 is missing"),
    ],
)
def test_a_database_that_was_tampered_with_is_found_out(desk, records, tmp_path, change, said):
    back_up(desk.server.data, tmp_path / "copy")
    with closing(sqlite3.connect(tmp_path / "copy" / DATABASE)) as db, db:
        db.execute(change, {"run": desk.run, "last": len(records)})
    code, output = desk.command("audit", "refunds", desk.run, "--verify", "--data", tmp_path / "copy")
    assert (code, said in output) == (1, True), output


def test_a_file_is_read_however_it_was_saved(desk, records, tmp_path):
    lines = "\r\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    forms = [lines.encode("utf-16"), lines.encode("cp1252"), gzip.compress(lines.encode())]
    for content in (*forms, json.dumps(records, indent=2).encode(), json.dumps({"records": records}).encode()):
        (tmp_path / "saved").write_bytes(content)
        assert "is intact" in desk.command("audit", "refunds", desk.run, "--verify", "--file", tmp_path / "saved")[1]
    (tmp_path / "saved").write_text(lines[:-5], encoding="utf-8")
    code, said = desk.command("audit", "refunds", desk.run, "--verify", "--file", tmp_path / "saved")
    assert (code, f"saved:{len(records)} cannot be read" in said) == (1, True)
    assert desk.command("audit", "refunds", "another", "--file", tmp_path / "saved")[0] == 2
    assert "no such file" in desk.command("audit", "refunds", desk.run, "--file", tmp_path / "absent")[1]


def test_each_run_that_had_the_id_is_checked_by_itself(records, verify):
    later = {key: value for key, value in records[0].items() if key != "hash"} | {"time": "2030-01-01T00:00:00.000Z"}
    later["hash"] = link(b"", later).hex()
    assert verify([*records, later]) == []
    assert verify([*records[:5], later]) == ["in run 1 of 2 under this id, the records stop before its end"]
