"""The commit step, on made-up time."""

import random
import sqlite3
from contextlib import closing

import pytest

from keystate.history.rows import RefusedEdit
from keystate.history.view import View
from keystate.messages.times import DAY, HOUR, SECOND, format_time
from keystate.runtime.embedded.committer import Committer
from tests.runtime.embedded.shop import RULES, assert_replays, end, event, of_kind, refund, report

OTHER = "version: 1\nscope: other\n"


def test_a_jump_of_the_clock_is_a_gap_and_no_agent_is_blamed_for_it(shop):
    shop.send(report("a", True, state="pulse"), report("b", True, state="pulse"))
    assert [record["kind"] for record in shop.beat(HOUR)] == ["blind", "action"]
    for _ in range(70):
        shop.beat(500)
        shop.send(report("a", True, state="pulse"))
    stale = [record["run"] for record in of_kind(assert_replays(shop.data), "state") if record["status"] == "stale"]
    assert stale == ["b"]


def test_the_clock_never_goes_back(shop):
    (started, *_) = shop.send(report("a", 1))
    shop.now -= DAY
    assert {record["time"] for record in shop.send(report("a", 0.5), report("b", 1))} == {started["time"]}
    assert_replays(shop.data)


def test_waited_records_leave_out_the_timers_that_came_first(shop):
    shop.send(report("a", True, state="pulse"))
    shop.now += 2 * SECOND
    assert {record["run"] for record in shop.send(report("b", 1))} == {"b"}
    assert of_kind(assert_replays(shop.data), "action")[0]["policy"] == "silent"


def test_a_failed_commit_leaves_nothing_behind_in_memory(shop):
    shop.send(report("a", 0.9), *[report("a", False, state="steady")] * 2)
    shop.store.db.execute("CREATE TEMP TRIGGER jam BEFORE INSERT ON outbox BEGIN SELECT raise(FAIL, 'jam'); END")
    with pytest.raises(sqlite3.Error, match="jam"):
        shop.send(report("a", True, state="steady", id="1"), report("a", 0.1), end("b"))
    shop.store.db.execute("DROP TRIGGER jam")
    third = shop.send(report("a", False, state="steady", id="1"))
    assert [(record["state"], record["status"]) for record in of_kind(third, "state")] == [("steady", "failed")]
    assert {record["run"] for record in assert_replays(shop.data)} == {"a"}
    assert shop.committer.tracker.report(shop.committer.partition.scopes["shop"], shop.now).runs == 0


def test_the_actions_of_a_commit_that_was_made_though_it_raised_go_out_with_the_next(shop, monkeypatch):
    def save_and_raise(commit):
        save(commit)
        raise sqlite3.OperationalError("disk I/O error")

    save = shop.store.save
    shop.send(report("before", 0.5))
    with monkeypatch.context() as patched:
        patched.setattr(shop.store, "save", save_and_raise)
        for run in "ab":
            with pytest.raises(sqlite3.Error):
                shop.send(report(run, 0.5))
    commit, _ = shop.committer.commit()
    assert ([record.run for record in commit.outgoing], commit.position) == (["a", "b"], shop.store.outbox()[1])
    assert not shop.committer.commit()[0].outgoing


def test_every_reader_sees_the_journal_and_none_sees_a_failed_commit(shop):
    def streaks(view):
        return {view.standing("shop", run, shop.now).states["steady"].streak for run in runs}

    runs = [f"r{number}" for number in range(50)]
    shop.send(*(report(run, True, state="steady") for run in runs))
    shop.send(*(report(run, False, state="steady") for run in runs))
    assert sum(shop.committer.partition.newer_snapshot("shop", run) is not None for run in runs) > 25
    with closing(View(shop.store.path)) as outsider:
        assert streaks(shop.view) == streaks(outsider) == {1}
    shop.store.db.execute("CREATE TEMP TRIGGER jam BEFORE INSERT ON log BEGIN SELECT raise(FAIL, 'jam'); END")
    with pytest.raises(sqlite3.Error, match="jam"):
        shop.send(*(report(run, False, state="steady") for run in runs))
    assert streaks(shop.view) == {1}
    shop.close()
    shop.open()
    assert shop.send(*(report(run, False, state="steady") for run in runs)) == []
    assert streaks(shop.view) == {2}
    assert len(of_kind(shop.send(*(report(run, False, state="steady") for run in runs)), "state")) == len(runs)
    assert_replays(shop.data)


def test_a_start_reads_no_history(shop):
    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            tables.add(table)
        return sqlite3.SQLITE_OK

    shop.send(report("a", 0.5), end("b"))
    tables = set()
    shop.store.db.set_authorizer(note)
    assert Committer(shop.store, lambda: shop.now).partition.live_runs == 1
    assert tables == {"state", "objective_counts"}


def test_rules_are_logged_only_when_they_change(shop):
    assert shop.load(RULES).entries == []
    shop.send(report("a", 0.8))
    changed = shop.load(RULES.replace("0.7", "0.9"))
    assert [record.status for record in changed.records if hasattr(record, "previous")] == ["degraded"]
    assert len(shop.view.scope("shop").history) == 2
    assert_replays(shop.data)


def test_a_scope_is_deleted_only_while_no_file_is_refused(shop):
    shop.send(report("a", 0.8))
    shop.load(OTHER, refused=[RefusedEdit(source="shop.yaml", scope=None, time=format_time(shop.now), errors=["x"])])
    assert set(shop.committer.partition.scopes) == {"shop", "other"}
    shop.load(OTHER)
    assert [(row.scope, row.deleted) for row in shop.view.scopes().scopes] == [("other", False), ("shop", True)]
    assert shop.view.scopes().refused == []
    assert of_kind(shop.send(report("a", 0.5)), "action")
    assert shop.view.standing("shop", "a", shop.now).causes == ["quality"]
    assert of_kind(shop.send(report("new", 0.5)), "rejected")
    assert_replays(shop.data)


def test_an_objective_pages_through_the_outbox_once_across_restarts(shop):
    shop.send(*(end(f"r{number}", "failure") for number in range(30)))
    shop.close()
    shop.open()
    (page,) = shop.beat(SECOND)
    shop.close()
    shop.open()
    assert shop.beat(SECOND) == []
    assert [(record.id, record.command) for record in shop.store.outbox()[0]] == [(page["id"], "slo_burn")]
    assert of_kind(assert_replays(shop.data), "action") == []


def test_an_id_that_is_used_again_shows_its_latest_life(shop):
    shop.send(report("nightly", 0.5), end("nightly", "failure"))
    assert len(shop.view.actions("shop", "nightly", 0, None, 10)) == 1
    shop.skip(DAY)
    assert shop.view.actions("shop", "nightly", 0, None, 10) == []
    first_life = shop.view.records("shop", "nightly", 0, 100)

    shop.send(event("nightly", "verdict", judge="human", passed=True))
    standing = shop.view.standing("shop", "nightly", shop.now)
    assert (standing.status, standing.outcome, standing.verdicts) == ("ended", "failure", {"human": True})
    assert shop.view.records("shop", "nightly", 0, 100) == first_life

    shop.send(report("nightly", 0.9))
    assert shop.view.standing("shop", "nightly", shop.now).status == "live"
    numbers = [seq for seq, _ in shop.view.records("shop", "nightly", 0, 100)]
    assert numbers == list(range(1, len(numbers) + 1))
    assert shop.view.counts()["shop"].ended == 0


@pytest.mark.parametrize("seed", range(5))
def test_any_history_replays_to_its_records(shop, seed):
    dice = random.Random(seed)
    for _ in range(150):
        run = dice.choice("abcdef")
        events = [
            *(report(run, dice.random()), report(run, True, state="pulse"), report(run, 1, state="nothing"), end(run)),
            refund(run, dice.choice(["planned", "sent", "confirmed"]), dice.choice([5, 500]), receipt="paid"),
            event(run, "control", command="resume"),
            event(run, "verdict", judge="machine", passed=True),
        ]
        shop.now += dice.choices([0, 1, 700, 1000, 9000, 2 * HOUR, -50], [9, 9, 9, 9, 20, 1, 1])[0]
        match dice.randrange(12):
            case 0:
                shop.close()
                shop.open()
            case 1:
                shop.load(dice.choice([RULES, RULES.replace("0.7", "0.5"), RULES, OTHER]))
            case 2 | 3:
                shop.beat()
            case _:
                shop.send(*dice.choices(events, k=3))
    assert len(assert_replays(shop.data)) > 100
