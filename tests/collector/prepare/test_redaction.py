import json
import re

import pytest
from msgspec import UNSET

from keystate.collector.events.parse import decode_event, parse_event, rejection
from keystate.collector.files.export import export_line
from keystate.collector.prepare import prepare
from keystate.collector.prepare.redaction import Redactor
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.log import encode_entry
from keystate.messages.records import encode_record
from keystate.rules import RulesError, compile_scope
from keystate.runtime.cluster import export
from keystate.runtime.cluster.resend import obstacle
from keystate.runtime.cluster.topics.rejects import waiting
from keystate.runtime.replay import replay
from keystate.testing import Sandbox
from tests.support.cluster import Cluster, eventually
from tests.support.embedded import Server

RULES = """
version: 1
scope: vault
redact:
  fields: [password, api_key, authorization]
  patterns: ['sk-[a-z0-9]{6,}', '\\b4\\d{15}\\b']
"""
DIGESTS = "version: 1\nscope: vault\nredact: {digests_only: true}"
SCOPES = {text: {"vault": compile_scope(text)} for text in (RULES, DIGESTS)}
RUN = {"scope": "vault", "run": "r"}
STEP = {**RUN, "type": "step", "name": "login"}
SENT = [
    {**STEP, "input": {"password": "hunter2"}, "output": ["sk-hunter2"], "unknown": "sk-hunter2"},
    {**STEP, "input": {"password": "hunter2"}, "error": "sk-hunter2 has expired"},
    {**RUN, "type": "model", "model": "gpt-4o", "input_tokens": 1000, "output": "Use sk-hunter2"},
    {**STEP, "input": {"password": "hunter2"}, "cost": "sk-hunter2"},
    {**RUN, "state": "undeclared", "value": 1, "password": "hunter2"},
    {**RUN, "state": "x", "value": {"password": "hunter2"}, "confidence": 7},
]
LINES = [*(json.dumps(event).encode() for event in SENT), b'{"scope": "vault", "input": {"password": "hunter2']


def prepared(rules=RULES, **fields):
    return prepare(parse_event({**STEP, **fields}), b"", SCOPES[rules], 0)[0]


@pytest.mark.parametrize("rules", SCOPES, ids=["fields", "digests"])
@pytest.mark.parametrize(
    "value",
    [
        {"users": [{"Password": "hunter2"}]},
        {"headers": {"API-Key": ["hunter2"]}, "apiKey": {"a": "hunter2"}},
        {"sk-hunter2": 1},
        "é sk-hunter2, sk-hunter2x",
        "https://x.test/?user=a&password=hunter2&page=2",
        "curl -H 'Authorization: Bearer hunter2'",
        "export DB_PASSWORD=hunter2",
        json.dumps({"password": 'a "hunter2"'}),
        json.dumps(json.dumps({"password": "a, hunter2"})),
        str({"password": {"old": "a", "new": "hunter2"}}),
        "sk-hunter2 " * 1500,
        4111111111111111,
    ],
    ids=lambda value: "",
)
def test_a_secret_is_taken_out_wherever_it_stands(rules, value):
    event = parse_event({**STEP, "input": value, "output": value, "error": {"message": str(value)}})
    logged, kept = prepare(event, b"", SCOPES[rules], 0)
    assert not re.search(b"hunter2|41111", encode_entry(logged) + kept)
    assert decode_event(kept).name == "login"


def test_all_else_stays():
    event = prepared(input={"user": "ann", "password": "a", "n": 7}, output="got sk-abcdef for ann&password=b&page=2")
    shown = re.sub(r"\[redacted:[g-z]{12}\]", "#", json.dumps([event.input, event.output]))
    assert json.loads(shown) == [{"user": "ann", "password": "#", "n": 7}, "got # for ann&password=#&page=2"]


@pytest.mark.parametrize("rules", SCOPES, ids=["fields", "digests"])
def test_repeats_and_empty_results_still_show(rules):
    first, same, other = (
        prepared(rules, input=given).input
        for given in ({"n": 1, "password": "a"}, {"password": "a", "n": 1.0}, {"n": 1, "password": "b"})
    )
    assert first == same != other
    assert [prepared(rules, output=empty).output for empty in ("", [], {}, None)] == ["", [], {}, None]
    assert prepared(rules).output is UNSET


def test_a_key_changes_the_digests():
    rules = SCOPES[RULES]["vault"].redaction
    assert Redactor(rules, b"one").digest("1234") != Redactor(rules, b"two").digest("1234")


def test_the_rejections_of_other_scopes_are_kept_whole():
    for raw in (b'{"scope": "other", "password": "a"}', b'{"scope": "other", "pass'):
        entry = rejection(raw, "why")
        assert prepare(entry, raw, SCOPES[RULES], 0) == (entry, raw)


def test_a_pattern_that_would_backtrack_for_ever_is_harmless():
    rules = compile_scope("version: 1\nscope: s\nredact: {patterns: '(a+)+$'}").redaction
    assert Redactor(rules, b"").text(text := "a" * 100_000 + "!") == text


@pytest.mark.parametrize(("pattern", "said"), [("(?<=a)b", "3:20: this is not a regular"), ("a*", "an empty text")])
def test_a_bad_pattern_is_named(pattern, said):
    with pytest.raises(RulesError, match=said):
        compile_scope(f"version: 1\nscope: s\nredact: {{patterns: '{pattern}'}}")


def test_a_replay_prepares_plain_files_and_leaves_an_export_alone(tmp_path):
    (plain := tmp_path / "plain").write_bytes(b"\n".join(LINES))
    (table := tmp_path / "table").write_text("scope,run,type,input.password\nvault,r,stpe,hunter2")
    records = b"".join(map(encode_record, replay([plain, table], SCOPES[RULES])))
    assert (records.count(b'"kind":"rejected"'), b"hunter2" in records) == (5, False)

    rules = json.dumps({"type": "rules", "scope": "vault", "text": RULES, "received": 0}).encode()
    end = json.dumps({**RUN, "type": "end", "outcome": "success"}).encode()
    plain.write_bytes(b"\n".join([rules, *LINES, end]))
    assert b"hunter2" in b"".join(map(encode_record, replay([plain])))


def test_the_sandbox_prepares_events_too():
    with Sandbox() as sandbox:
        sandbox.load_text(RULES + "policies: [{id: tell, when: step.error.message != '', action: {type: takeover}}]")
        run = sandbox.client().start("vault", "r")
        run.step("login", error="sk-hunter2 has expired")
        (action,) = map(encode_record, sandbox.actions())
    assert b"has expired" in action
    assert b"hunter2" not in action


def assert_prepared(log):
    assert b'"type":"rejected"' in log
    assert b'"cost":0.0025' in log
    assert b"hunter2" not in log


def test_the_secret_is_nowhere_in_the_data_folder_or_the_export(tmp_path):
    with Server(tmp_path, RULES) as server:
        headers = {"content-type": "application/cloudevents+json"}
        for event in SENT:
            envelope = {"specversion": "1.0", "id": "1", "source": "a", "type": "t", "data": event | {"run": "other"}}
            server.http.post("/v1/events", content=json.dumps(envelope), headers=headers)
        assert server.http.post("/v1/events", content=b"\n".join(LINES)).json()["accepted"] == 3
        assert_prepared(b"".join(json.dumps(line, separators=(",", ":")).encode() for line in server.exported()))
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"[redacted:" in stored
    assert b"hunter2" not in stored


@pytest.mark.cluster
def test_the_secret_is_in_no_private_topic(tmp_path):
    with Cluster(tmp_path, RULES) as cluster:
        cluster.start("all")
        cluster.report(*LINES)
        eventually(lambda: len(cluster.messages("rejected")) == 4)
        cluster.await_judged()
        assert_prepared(b"".join(map(export_line, export.stored_entries(cluster.settings))))
        cluster.http.post("/v1/events?wait=true", content=b"\n".join(LINES))
        eventually(lambda: len(cluster.messages("rejected")) == 8)
        assert "[redacted:" in repr(cluster.messages("events"))
        rejects = cluster.call(waiting)
        assert {"redacted" in obstacle(each, DEFAULT_LIMITS) for each in rejects if b"confidence" in each.raw} == {True}
        for topic in ("events", "state", "records", "rejected"):
            assert b"hunter2" not in repr(cluster.messages(topic)).encode(), topic
