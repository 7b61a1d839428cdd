from keystate.history.lists import RunFilter
from keystate.messages.events import BaseEvent
from keystate.messages.log import Rejection, Stall
from keystate.messages.times import DAY
from keystate.runtime.embedded.export import stored_entries
from keystate.runtime.embedded.retention import sweep
from tests.runtime.embedded.shop import assert_replays, end, of_kind, refund, report


def expire(shop, age=DAY):
    for _ in sweep(shop.store, shop.now - age):
        pass


def logged(shop):
    entries = stored_entries(shop.data)
    return {entry.run for entry in entries if isinstance(entry, BaseEvent | Rejection)}


def test_only_what_is_old_and_over_goes(shop):
    shop.send(
        *(report("old", 0.5), report("live", 0.5), end("old"), report("bad", 1, state="nothing")),
        *(refund("owed", "planned", 5), refund("owed", "sent", 5), end("owed")),
        *(refund("paid", "planned", 5), refund("paid", "sent", 5), refund("paid", "confirmed", 5, receipt="1")),
        end("paid"),
    )
    shop.skip(40 * DAY)
    shop.send(end("recent"), report("worse", 1, state="nothing"))
    shop.skip(DAY // 2)
    expire(shop)

    kept = {"live", "owed", "recent"}
    assert {row.run for row in shop.view.runs(RunFilter()).runs} == kept
    assert logged(shop) == {record.get("run") for record in assert_replays(shop.data)} - {None} == kept | {"worse"}
    assert [row.run for row in shop.view.effects(None, None, None, shop.now, 10, 0).effects] == ["owed"]
    assert b'"old"' not in b"".join(entries for (entries,) in shop.store.db.execute("SELECT entries FROM log"))
    assert of_kind(shop.send(refund("owed", "confirmed", 5, receipt="late")), "gate")[0]["allowed"]
    assert_replays(shop.data)


def test_stalls_go_once_no_older_event_is_left(shop):
    for run in ("old", "live"):
        shop.committer.pulse()
        shop.send(report(run, 0.9))
        shop.beat(2000)
        shop.send(end("old"))
        shop.skip(2 * DAY)
    stalls = [entry for entry in stored_entries(shop.data) if isinstance(entry, Stall)]
    expire(shop)
    kept = [entry for entry in stored_entries(shop.data) if isinstance(entry, Stall)]
    assert stalls[0] not in kept
    assert kept[-5:] == stalls[-5:]
    assert_replays(shop.data)


def test_an_earlier_life_goes_while_its_id_lives_again(shop):
    shop.send(report("nightly", 0.5), end("nightly"))
    shop.skip(3 * DAY)
    second_life = shop.send(report("nightly", 0.9))
    expire(shop)
    assert [record for record in assert_replays(shop.data) if record.get("run")] == second_life
    assert shop.view.standing("shop", "nightly", shop.now).status == "live"
    assert shop.view.runs(RunFilter()).total == 1


def test_a_run_that_is_still_remembered_stays(shop):
    shop.send(end("a"))
    shop.beat(5000)
    expire(shop, age=1000)
    assert of_kind(shop.send(report("a", 1)), "ignored")
    assert_replays(shop.data)


def test_exports_replay_at_every_step_of_a_sweep_and_after_one_is_cut_short(shop):
    for start in range(0, 210, 70):
        shop.send(*(end(f"r{number}") for number in range(start, start + 70)), report("live", start / 200))
        shop.beat(100)
    shop.skip(3 * DAY)
    steps = sweep(shop.store, shop.now - DAY)
    next(steps)
    assert 1 < len(logged(shop)) < 211
    shop.close()
    shop.open()
    for _ in sweep(shop.store, shop.now - DAY):
        assert_replays(shop.data)
    assert logged(shop) == {"live"}
    assert shop.store.db.execute("SELECT count(*) FROM expired").fetchone() == (0,)


def test_objectives_keep_counting_runs_whose_history_is_gone(shop):
    shop.send(report("a", 1), end("a"), end("b", "failure"))
    shop.skip(3 * DAY)
    expire(shop)
    shop.close()
    shop.open()
    (objective,) = shop.committer.tracker.reports(shop.committer.partition.scopes, shop.now)
    assert (logged(shop), objective.runs, objective.bad) == (set(), 2, 1)
