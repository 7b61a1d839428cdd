"""CloudEvents on POST /v1/events."""

import base64
import json
from secrets import token_hex

import pytest

from tests.api.inbound.senders import counts, json_lines, last_rejection

STRUCTURED = {"Content-Type": "application/cloudevents+json; charset=utf-8"}
BATCH = {"Content-Type": "application/cloudevents-batch+json"}


def envelope(run, **fields):
    own = {"specversion": "1.0", "id": "1", "source": "/shop", "type": "keystate.step", "subject": run}
    return own | {"keystatescope": "desk", "data": {"name": "search"}} | fields


def post(server, body, headers=STRUCTURED):
    return server.http.post("/v1/events?wait=true", content=json.dumps(body), headers=headers)


def binary(server, run, content, media="application/json", **fields):
    headers = {f"Ce-{name}": value for name, value in envelope(run, **fields).items() if name != "data"}
    return server.http.post("/v1/events", content=content, headers=headers | {"Content-Type": media})


def test_source_and_id_are_the_identity_in_every_mode(server):
    run = token_hex(4)
    assert post(server, envelope(run)).status_code == 200
    assert binary(server, run, b'{"name": "search", "id": "other"}').status_code == 202
    assert post(server, [envelope(run)], BATCH).json()["records"][0]["reason"] == "duplicate"
    assert counts(server.standing("desk", run))[0] == 1
    pairs = [("/shop", "2"), ("/bank", "1"), ("a b", "c"), ("a", "b c"), ("/shop", "1" * 600), ("/shop", "1" * 601)]
    assert post(server, [envelope(run, source=source, id=own) for source, own in pairs], BATCH).json()["accepted"] == 6
    assert counts(server.standing("desk", run))[0] == 7


def test_data_may_be_a_whole_event_and_wins_over_the_envelope(server):
    run = token_hex(4)
    data = {"scope": "desk", "run_id": run, "type": "effect", "effect": "e", "name": "refund", "status": "planned"}
    response = post(server, envelope("another", type="com.example.refund", data=data | {"intent": {"amount": 5}}))
    assert [(each["run"], each["allowed"]) for each in response.json()["records"] if each["kind"] == "gate"] == [
        (run, True)
    ]


def test_data_may_be_the_value_of_a_state(server):
    run = token_hex(4)
    assert binary(server, f"{run}%20%C3%A9", b"polite", "text/plain", keystatestate="tone").status_code == 202
    assert server.standing("desk", f"{run} é")["states"]["tone"]["value"] == "polite"
    packed = envelope(run, keystatestate="relevance", data=None, data_base64=base64.b64encode(b"0.9").decode())
    post(server, packed | {"time": "2026-03-01T10:04:00Z"})
    late = post(server, envelope(run, id="2", keystatestate="relevance", data=0.1, time="2026-03-01T10:03:00Z"))
    assert late.json()["records"][0]["reason"] == "out_of_order"
    assert server.standing("desk", run)["states"]["relevance"]["value"] == 0.9


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"specversion": "0.3"}, "'specversion' is '0.3'"),
        ({"id": None}, "'id' is null"),
        ({"source": ""}, "'source' is ''"),
        ({"subject": None}, "names no run"),
        ({"subject": ["x"]}, "'run' is a list"),
        ({"type": "keystate.stepp"}, "Did you mean 'step'?"),
        ({"type": "keystate.rules"}, "'type' is 'rules'"),
        ({"keystatescope": "dusk"}, "no scope 'dusk'"),
        ({"data": [1]}, "'data' is a list"),
    ],
)
def test_a_bad_one_is_kept_whole_and_the_good_one_beside_it_counts(server, bad, reason):
    run = token_hex(4)
    receipt = post(server, [envelope(run), envelope(run, id="2") | bad], BATCH).json()
    assert (receipt["accepted"], receipt["rejected"][0]["index"]) == (1, 1)
    assert reason in receipt["rejected"][0]["reason"]
    assert json.loads(last_rejection(server)["raw"]) == envelope(run, id="2") | bad


def test_binary_data_is_kept_with_its_headers(server):
    response = binary(server, "r", b"\xff\x00", "application/avro")
    assert (response.status_code, "Send JSON" in response.json()["error"]) == (400, True)
    kept = json.loads(last_rejection(server)["raw"])
    assert (kept["source"], base64.b64decode(kept["data_base64"])) == ("/shop", b"\xff\x00")


def test_other_formats_empty_batches_and_a_forgotten_content_type(server):
    assert post(server, {}, {"Content-Type": "application/cloudevents+avro"}).status_code == 415
    assert post(server, [], BATCH).json() == {"accepted": 0, "rejected": [], "records": []}
    assert "application/cloudevents+json" in post(server, envelope("r"), {}).json()["error"]


def test_the_examples_of_the_specification(server):
    examples = json_lines("cloudevents/examples.jsonl")
    reasons = [each["reason"] for each in post(server, examples, BATCH).json()["rejected"]]
    assert len(reasons) == len(examples) == 8
    assert all(any(fix in reason for fix in ("keystatescope", "keystatestate", "base64")) for reason in reasons)

    run = token_hex(4)
    addressed = [each | {"keystatescope": "desk", "keystatestate": "anything", "subject": run} for each in examples]
    receipt = post(server, addressed, BATCH).json()
    # Their base64 is a placeholder.
    assert [each["index"] for each in receipt["rejected"]] == [0, 6]
    assert sum(record.get("reason") == "duplicate" for record in receipt["records"]) == 2
