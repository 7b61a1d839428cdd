"""Which kinds of span a scope was sent, and what became of them."""

from keystate.engine.storage.span_counts import MOST_KINDS, added
from keystate.messages.log import SpanCount, SpanCounts
from tests.api.inbound.senders import RULES, span, traces
from tests.support.embedded import Server, keystate

CHAIN = {"openinference.span.kind": "CHAIN"}


def test_the_counts_outlast_a_restart_and_status_shows_them(tmp_path):
    for spans in ([span(), span(CHAIN)], [span(CHAIN)]):
        with Server(tmp_path, RULES) as server:
            for scope in ("desk", "no_such_scope"):
                server.http.post(f"/v1/traces?scope={scope}", json=traces(*spans)).raise_for_status()
            (row,) = server.get("/v1/scopes")["scopes"]
    assert row["spans"] == [
        {"kind": "GenAI execute_tool", "skipped": None, "count": 1},
        {"kind": "OpenInference CHAIN", "skipped": "not a tool call or a model call", "count": 2},
    ]
    shown = " ".join(keystate("status", "--data", server.data).stdout.split())
    assert "desk GenAI execute_tool 1 read desk OpenInference CHAIN 2 skipped: not a tool call" in shown


def test_endless_kinds_are_counted_together_and_do_not_crowd_out_those_that_are_read():
    noise = [SpanCount(kind=f"kind {number}", skipped="no call", count=1) for number in range(500)]
    totals = added([], SpanCounts(scope="desk", counts=[*noise, SpanCount(kind="tool", skipped=None, count=1)]))
    assert (len(totals), sum(row.count for row in totals)) == (MOST_KINDS + 2, 501)
    assert [row.kind for row in totals[:2]] == ["tool", "other kinds"]
