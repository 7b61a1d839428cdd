"""A run's calls, read back from the log."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

from keystate.history.calls import PAGE_BYTES
from keystate.history.expiry import MOST_OLD
from keystate.history.lists import RunFilter
from keystate.messages.events import BaseEvent
from keystate.messages.times import DAY
from keystate.runtime.embedded.export import stored_entries, trimmed_runs
from keystate.runtime.embedded.retention import sweep
from tests.runtime.embedded.shop import assert_replays, end, event, of_kind, refund, report, step
from tests.support.embedded import keystate


def names(shop, run, **options):
    return [call.name for call in shop.view.calls("shop", run, **options).calls]


def send_some_that_are_ignored(shop):
    shop.send(step("a", "first", id="1"), step("b", "other"), step("a", "twice", id="1"), report("a", 1, id="2"))
    shop.send(step("a", "id of a report", id="2"), step("a", "second"), {**step("a", "lost"), "scope": "none"})
    shop.send(step("a", "last"), end("a"), report("a", 1), step("a", "late"), end("a"))
    shop.beat(5)
    shop.send(step("a", "later"))


def test_ignored_and_rejected_events_are_no_calls(shop):
    send_some_that_are_ignored(shop)
    assert (names(shop, "a"), names(shop, "b")) == (["first", "second", "last"], ["other"])
    assert shop.store.db.execute("SELECT count(body) FROM calls").fetchone() == (0,)


def test_the_calls_in_a_log_of_version_1_become_readable(shop):
    send_some_that_are_ignored(shop)
    shop.close()
    written = shop.store.path.rename(shop.data / "written.db")
    shop.store.path.write_bytes(gzip.decompress((Path(__file__).with_name("samples") / "v1.db.gz").read_bytes()))
    with closing(sqlite3.connect(shop.store.path)) as db, db:
        db.execute("ATTACH ? AS written", (str(written),))
        for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
            columns = ", ".join(f'"{column[1]}"' for column in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"DELETE FROM main.{table}")
            db.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM written.{table}")
    assert trimmed_runs(shop.data) == []
    shop.open()
    shop.send(step("b", "new"))
    assert (names(shop, "a"), names(shop, "b")) == (["first", "second", "last"], ["other", "new"])


def test_a_reused_id_shows_its_latest_run(shop):
    shop.send(step("nightly", "old"), end("nightly"))
    shop.skip(DAY)
    shop.send(step("nightly", "new"))
    assert names(shop, "nightly") == ["new"]


def test_pages_are_bounded_in_bytes_and_go_both_ways(shop):
    shop.send(*(step("a", f"s{number}", output="x" * 60_000) for number in range(50)))
    for order, wanted in (("oldest", range(50)), ("newest", reversed(range(50)))):
        first = shop.view.calls("shop", "a", order)
        rest = shop.view.calls("shop", "a", order, first.next)
        assert (len(first.calls), rest.next) == (PAGE_BYTES // 60_000 + 1, None)
        assert [call.name for call in first.calls + rest.calls] == [f"s{number}" for number in wanted]


def test_calls_go_with_their_run_and_others_in_the_same_commit_stay_readable(shop):
    shop.send(step("old", "gone", output="x" * 99), step("live", "one"), end("old"), step("live", "two"))
    shop.skip(3 * DAY)
    list(sweep(shop.store, shop.now - DAY))
    assert names(shop, "live") == ["one", "two"]
    assert shop.store.db.execute("SELECT count(*) FROM calls").fetchone() == (2,)
    assert_replays(shop.data)


def test_a_run_that_never_ends_loses_its_old_history_and_goes_on(shop):
    shop.send(refund("busy", "planned", 5), refund("busy", "sent", 5), step("quiet", "kept"))
    shop.send(*(step("busy", "old") for _ in range(MOST_OLD)), report("busy", 0.5), report("busy", 0.9))
    shop.send(*(report("steady", 0.9) for _ in range(MOST_OLD + 1)))
    shop.skip(3 * DAY)
    shop.send(step("busy", "new"))
    list(sweep(shop.store, shop.now - DAY))
    shop.close()
    shop.open()

    assert [entry.run for entry in stored_entries(shop.data) if isinstance(entry, BaseEvent)] == ["quiet", "busy"]
    assert (names(shop, "busy"), names(shop, "quiet")) == (["new"], ["kept"])
    assert shop.view.calls("shop", "busy").kept_since
    assert not shop.view.records("shop", "busy", 0, 100, ["state"])
    assert shop.view.records("shop", "busy", 0, 100, ["effect"])
    assert shop.view.standing("shop", "busy", shop.now).counters["steps"] == MOST_OLD + 1
    assert "'busy' of 'shop' outlasted --retention" in keystate("export", "--data", shop.data).stderr
    assert of_kind(shop.send(refund("busy", "confirmed", 5, receipt="1")), "gate")[0]["allowed"]

    shop.send(end("busy"), end("steady"))
    shop.skip(3 * DAY)
    list(sweep(shop.store, shop.now - DAY))
    assert (trimmed_runs(shop.data), names(shop, "busy")) == ([], [])


def test_the_list_of_runs_has_their_spend(shop):
    for run in ("live", "over"):
        shop.send(
            event(run, "model", model="m", input_tokens=7, cost=0.25),
            event(run, "model", model="home-made", output_tokens=1),
        )
    shop.send(end("over"))
    rows = shop.view.runs(RunFilter()).runs
    assert [(row.cost, row.tokens, row.model_calls, row.unpriced) for row in rows] == [(0.25, 8, 2, 1)] * 2


def test_the_route(shared_server, run):
    error = {"kind": "timeout", "message": "slow", "retry_after": "2s"}
    shared_server.send(
        step(run, "search", agent="finder", input={"q": None}, error=error, duration="1.5s"),
        event(run, "model", model="m", input_tokens=10, output_tokens=5, cost=0.5, output=None),
    )
    path = f"/v1/scopes/shop/runs/{run}/calls"
    page = shared_server.get(path, limit=1)
    (first,), (second,) = page["calls"], shared_server.get(path, after=page["next"])["calls"]
    assert (first["input"], first["duration"], first["agent"]) == ({"q": None}, 1.5, "finder")
    assert (first["error"], "output" in first) == ({**error, "retry_after": 2}, False)
    assert (second["type"], second["tokens"], second["cost"], second["output"]) == ("model", 15, 0.5, None)
    assert shared_server.http.get("/v1/scopes/shop/runs/nobody/calls").status_code == 404
