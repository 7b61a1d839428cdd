"""The API's view: its calls, and what it keeps across a restart."""

import asyncio
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from keystate.api.ports import CatchingUp
from keystate.history.calls import StoredCall
from keystate.messages.records import StageRecord
from keystate.messages.times import format_time
from keystate.runtime.cluster.services.api import freshness
from keystate.runtime.cluster.services.api.cache import open_cache
from tests.runtime.embedded.shop import RULES, START, end, event, step
from tests.support.cluster import Cluster, eventually, run_path


@pytest.mark.cluster
def test_calls_are_read_back_and_the_view_outlives_a_restart(tmp_path):
    with Cluster(tmp_path, RULES) as cluster:
        _, _, api = cluster.start("collector", "engine", "api")

        def names(run):
            return [call["name"] for call in cluster.get(f"{run_path('shop', run)}/calls")["calls"]]

        cluster.send(step("a", "first", id="1"), step("a", "twice", id="1"), event("a", "model", model="m", cost=1))
        cluster.send(step("a", "last"), end("a"), step("a", "late"))
        assert names("a") == ["first", "m", "last"]
        before = cluster.get(f"{run_path('shop', 'a')}/calls"), cluster.records("shop", "a")

        api.kill()
        cluster.report(step("b", "while away", id="1"), step("b", "twice", id="1"))
        api.start()
        eventually(lambda: len(cluster.records("shop", "b")) > 1)
        cluster.send(step("b", "after"))
        assert names("b") == ["while away", "after"]
        assert (cluster.get(f"{run_path('shop', 'a')}/calls"), cluster.records("shop", "a")) == before
        assert "building the view again" not in api.log.read_text()

        api.kill()
        (path,) = tmp_path.glob("views/*/view.db")
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE offsets SET last_timestamp = 1 WHERE topic = 'records'")
        api.start()
        assert (cluster.get(f"{run_path('shop', 'a')}/calls"), cluster.records("shop", "a")) == before
        assert "is not the topic that it was made from" in api.log.read_text()


def test_reads_say_so_while_the_view_is_behind(monkeypatch):
    monkeypatch.setattr(freshness, "_PATIENCE", 0)
    feed = SimpleNamespace(whole=asyncio.Event(), lag=1200, judged={0: 7})
    behind = freshness.FeedFreshness(feed, SimpleNamespace(positions={}), 1)
    with pytest.raises(CatchingUp, match="records from Kafka, with 1,200 messages"):
        asyncio.run(behind.records())
    with pytest.raises(CatchingUp, match="calls from Kafka, with 7 messages"):
        asyncio.run(behind.calls("shop", "a"))


def test_each_process_has_its_own_view_and_a_damaged_one_is_replaced(tmp_path):
    with open_cache(tmp_path, "shop"), open_cache(tmp_path, "shop"):
        views = sorted(tmp_path.glob("*/view.db"))
    views[0].write_bytes(b"not a database" * 500)
    with open_cache(tmp_path, "shop") as cache:
        assert cache.view.counts() == {}
    assert sorted(tmp_path.glob("*/view.db")) == views
    assert len(views) == 2


def test_runs_that_began_before_the_view_are_dropped_or_trimmed(tmp_path):
    def fill(writer):
        for run in ("over", "endless"):
            place = {"scope": "shop", "run": run, "time": format_time(START)}
            writer.write_records([StageRecord(**place, seq=seq, stage="s", status="done") for seq in range(5, 3000)])
            writer.write_calls([StoredCall("shop", run, 1, START, 2, b"{}")])
        writer.write_state([(("shop", "endless", "run"), b"")])

    async def prune(cache):
        await cache.write(fill)
        await cache.drop_before(START + 1)

    with open_cache(tmp_path, "shop") as cache:
        asyncio.run(prune(cache))
        assert [cache.view.records("shop", run, 0, 9) for run in ("over", "endless")] == [[], []]
        pages = [cache.view.calls("shop", run) for run in ("over", "endless")]
        assert [(page.calls, bool(page.kept_since)) for page in pages] == [([], False), ([], True)]
