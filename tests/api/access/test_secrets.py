"""A token that is put in the wrong place is repeated nowhere."""

import gzip
import json
import logging

from keystate.runtime.logs import _Json, _Text
from tests.api.access.office import ask, event, granted, refund, report, revoke
from tests.support.embedded import eventually


def test_no_answer_log_metric_or_file_holds_a_secret(guarded, run):
    secret = granted(guarded, "careless", "admin")
    events = [
        report(run, {"header": f"Bearer {secret}"}),
        report(run, state=secret),
        report(run, agent=secret),
        report(secret),
        event(run, "start", labels={"key": secret}),
        event(run, "step", name="call", error={"message": f"401 for {secret}"}),
        refund(run, "planned", 500, evidence={"curl": secret}),
        f"not an event: {secret}",
    ]
    body = json.dumps(events).encode()
    answers = [
        ask(guarded, secret, "POST", "/v1/events?wait=true", content=body),
        ask(guarded, secret, "POST", "/v1/events?wait=true", content=gzip.compress(body)),
        ask(guarded, secret, "POST", "/v1/events", {"Content-Encoding": secret}, content=body),
        ask(guarded, secret, "POST", "/v1/traces", content=body),
        ask(guarded, secret, "POST", "/v1/a2a", content=body),
        ask(guarded, secret, "POST", "/v1/events", {"ce-specversion": "1.0", "ce-subject": secret}, content=b"{}"),
        ask(guarded, secret, "GET", "/v1/scopes/" + secret.replace("_", "%5F")),
        ask(guarded, None, "GET", "/v1/me", {"Authorization": secret}),
        ask(guarded, None, "GET", "/v1/me", {"Authorization": f"Basic {secret}"}),
        ask(guarded, secret + "0", "GET", "/v1/me"),
    ]
    assert answers[0].json()["accepted"] == 5
    in_urls = [ask(guarded, secret, "GET", path + secret) for path in ("/v1/runs?access_token=", "/v1/scopes/", "/?t=")]
    assert {(each.status_code, "Revoke it" in each.text) for each in in_urls} == {(400, True)}
    revoke(guarded, secret)
    eventually(lambda: ask(guarded, secret, "GET", "/v1/me").status_code != 200)
    answers += [ask(guarded, secret, "GET", "/v1/me"), guarded.http.get("/metrics"), guarded.http.get("/v1/rejected")]

    places = [each.content for each in answers + in_urls] + [guarded.log().encode()]
    places += [path.read_bytes() for path in guarded.data.iterdir() if path.is_file()]
    for each in (secret, *guarded.tokens.values()):
        assert not [place[:200] for place in places if each[13:33].encode() in place]
    # Its id stays, to tell which token to revoke.
    assert guarded.standing("office", run)["states"]["quality"]["value"] == {
        "header": f"Bearer {secret[:13]}{'*' * 40}"
    }


def test_a_log_line_masks_a_token_wherever_it_stands():
    secret = f"kst_0123abcd_{'5e' * 20}"
    error = ValueError(secret)
    record = logging.makeLogRecord({"msg": secret, "field": secret, "exc_info": (ValueError, error, None)})
    for line in (_Json().format(record), _Text().format(record)):
        assert (line.count("kst_0123abcd_****"), "5e5e" in line) == (3, False)
