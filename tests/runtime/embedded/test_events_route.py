import gzip
import json

import pytest

from tests.runtime.embedded.shop import event, of_kind, refund, report


@pytest.fixture
def post(shared_server):
    def post(body, query="", **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return shared_server.http.post(f"/v1/events{query}", content=content, headers=headers)

    return post


def lines(*events):
    return "".join(f"{json.dumps(each)}\n" for each in events).encode()


def test_takes_one_event_an_array_lines_and_gzip(shared_server, post, run):
    step = event(run, "step", name="search")
    answers = [
        post(step),
        post([step, step]),
        post(lines(step, step, step)),
        post(gzip.compress(lines(step)), content_encoding="gzip"),
        post(gzip.compress(lines(step)) + gzip.compress(lines(step))),
    ]
    assert [(answer.status_code, answer.json()) for answer in answers] == [
        (202, {"accepted": count, "rejected": []}) for count in (1, 2, 3, 1, 2)
    ]
    assert shared_server.standing("shop", run)["counters"]["steps"] == 9


def test_good_events_are_taken_beside_bad_ones_which_are_kept_whole(shared_server, post, run):
    misspelt = report(run, 1, state="qualty")
    answer = post(lines(report(run, 0.9), misspelt) + b"{broken\n" + lines(report(run, 0.5)))
    assert (answer.status_code, answer.json()["accepted"]) == (202, 2)
    assert [each["index"] for each in answer.json()["rejected"]] == [1, 2]
    assert "qualty" in answer.json()["rejected"][0]["reason"]
    assert shared_server.standing("shop", run)["states"]["quality"]["value"] == 0.5
    broken, kept = shared_server.get("/v1/rejected", limit=2)["rejected"]
    assert (broken["raw"], broken["where"]) == ("{broken", "POST /v1/events, index 2")
    assert (json.loads(kept["raw"]), kept["run"]) == (misspelt, run)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"", "empty"),
        (b"[]", "empty"),
        pytest.param(b"shop,a-17,quality,0.65,2026-03-01T10:04:00Z\n" * 2000, "none of the body's 2,000", id="csv"),
        (b"\xff\x00nonsense", "no event could be taken"),
        ({"scope": "nowhere", "run": "r", "state": "s", "value": 1}, "nowhere"),
        ({"scope": "shop", "run": "r", "type": "rules", "text": ""}, "type"),
    ],
)
def test_nothing_to_take_is_400(post, body, says):
    answer = post(body)
    assert (answer.status_code, answer.json()["accepted"]) == (400, 0)
    assert says in answer.json()["error"]


@pytest.mark.parametrize(
    ("body", "encoding", "status", "says"),
    [
        pytest.param(b" " * (2**20 + 1), "identity", 413, "1 MiB", id="large"),
        pytest.param(gzip.compress(b" " * 2**25, 1), "gzip", 413, "1 MiB", id="large once unzipped"),
        pytest.param(gzip.compress(b"{}" * 100)[:-9], "gzip", 400, "cut short", id="cut short"),
        pytest.param(b"{}", "gzip", 400, "not valid gzip", id="not gzip"),
        pytest.param(gzip.compress(b"") * 500, "gzip", 400, "as one", id="many streams"),
        pytest.param(b"{}", "br", 415, "'br'", id="another encoding"),
    ],
)
def test_a_body_that_cannot_be_read_is_refused(post, body, encoding, status, says):
    answer = post(body, content_encoding=encoding)
    assert answer.status_code == status
    assert says in answer.json()["error"]


def test_a_body_of_undeclared_length_is_bounded_too(shared_server):
    answer = shared_server.http.post("/v1/events", content=(b" " * 2**16 for _ in range(17)))
    assert answer.status_code == 413


def test_wait_gives_the_records_that_the_events_caused(shared_server, post, run):
    answer = post(report(run, 0.5), "?wait=true")
    assert answer.status_code == 200
    assert answer.json()["records"] == shared_server.records("shop", run)
    assert [action["policy"] for action in of_kind(answer.json()["records"], "action")] == ["improve"]
    assert post(report(run, 0.5), "?wait=true").json() == {"accepted": 1, "rejected": [], "records": []}
    assert post(report(run, 0.5), "?wait=maybe").status_code == 400


def test_a_lost_answer_of_a_gate_can_be_asked_for_again(shared_server, run):
    (first,) = of_kind(shared_server.send(refund(run, "planned", 5, id="plan")), "gate")
    (again,) = of_kind(shared_server.send(refund(run, "planned", 5, id="plan")), "gate")
    assert (first["allowed"], again["allowed"], again["replayed"]) == (True, True, True)


def test_a_sender_cannot_set_the_clock(shared_server, run):
    records = shared_server.send(report(run, 1, received="2999-01-01T00:00:00Z", time="2999-01-01T00:00:00Z"))
    assert max(record["time"] for record in records) < "2999"
