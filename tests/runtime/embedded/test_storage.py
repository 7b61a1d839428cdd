"""The data folder: damage, versions, backups and the stored sample.

Write the sample of a new schema version with `KEYSTATE_WRITE_SAMPLE=1 pytest tests/runtime/embedded/test_storage.py`.
The samples of released versions are never written again.
"""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from keystate.history.lists import RunFilter
from keystate.history.view import View
from keystate.messages.times import HOUR
from keystate.runtime.embedded.database import DATABASE, SCHEMA_VERSION, StorageError, locked
from keystate.runtime.embedded.export import back_up, stored_entries
from keystate.runtime.embedded.store import Store
from tests.runtime.embedded.shop import RULES, START, Shop, assert_replays, end, event, of_kind, refund, report, step
from tests.support.embedded import keystate

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def database(tmp_path):
    shop = Shop(tmp_path / "data")
    shop.send(*(report(f"r{number}", 0.5) for number in range(50)))
    shop.close()
    return shop.store.path


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: b"not a database" * 500, id="overwritten"),
        pytest.param(lambda data: data[:4096] + b"\xa5" * (len(data) - 4096), id="pages overwritten"),
    ],
)
def test_a_damaged_database_is_named_and_left_alone(database, damage):
    damaged = damage(database.read_bytes())
    database.write_bytes(damaged)
    for use in (Store, lambda folder: list(stored_entries(folder))):
        with pytest.raises(StorageError, match=f"{database} is damaged"):
            use(database.parent)
    assert database.read_bytes() == damaged


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (f"PRAGMA user_version = {SCHEMA_VERSION + 1}", "written by a newer keystate"),
        ("PRAGMA application_id = 0", "not a database of keystate"),
    ],
)
def test_a_database_that_is_not_this_versions_is_refused_untouched(database, change, says):
    execute(database, change)
    before = database.read_bytes()
    with pytest.raises(StorageError, match=says):
        Store(database.parent)
    assert database.read_bytes() == before


def test_serve_names_state_that_it_cannot_read(database, tmp_path):
    execute(database, "UPDATE state SET value = x'7f00' WHERE run = 'r7'")
    before = database.read_bytes()
    (tmp_path / "shop.yaml").write_text(RULES)
    done = keystate("serve", "--rules", tmp_path / "shop.yaml", "--data", database.parent, "--port", "0")
    assert (done.returncode, database.read_bytes()) == (2, before)
    assert str(database) in done.stderr
    assert "Traceback" not in done.stderr


def test_a_wal_without_its_database_is_not_started_afresh(tmp_path):
    (tmp_path / f"{DATABASE}-wal").write_bytes(b"commits")
    with pytest.raises(StorageError, match="is missing"):
        Store(tmp_path)


def test_a_file_is_no_data_folder(database):
    with pytest.raises(StorageError, match="is a file"), locked(database):
        pass


def test_commits_are_synchronous_even_after_one_that_is_not(shop):
    shop.beat(1)
    shop.store.save_cursor("any", 1)
    assert shop.store.db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert shop.store.db.execute("PRAGMA synchronous").fetchone() == (2,)


def test_a_backup_is_a_data_folder_and_never_overwrites(shop, tmp_path):
    records = shop.send(report("a", 0.5))
    back_up(shop.data, tmp_path / "copy")
    shop.send(report("b", 0.5))
    assert [path.name for path in (tmp_path / "copy").iterdir()] == [DATABASE]
    with pytest.raises(StorageError, match="already holds"):
        back_up(shop.data, tmp_path / "copy")
    with closing(Shop(tmp_path / "copy")) as restored:
        assert assert_replays(restored.data) == records
        assert of_kind(restored.send(report("a", 0.9)), "resolved")


def test_a_backup_of_damage_deep_in_the_file_is_refused(database, tmp_path):
    data = database.read_bytes()
    database.write_bytes(data[:-4096] + b"\xa5" * 4096)
    with pytest.raises(StorageError, match=f"{database} is damaged"):
        back_up(database.parent, tmp_path / "copy")
    assert list((tmp_path / "copy").iterdir()) == []


def write_sample(folder):
    with closing(Shop(folder / "live")) as shop:
        shop.send(report("done", 0.9), end("done"), report("bad", 1, state="nothing"))
        shop.skip(HOUR // 2)
        shop.load(f"# Edited.\n{RULES}")
        shop.send(event("paused", "start", labels={"team": "a"}), report("paused", 0.1))
        shop.send(refund("asking", "planned", 500), refund("owed", "planned", 5), refund("owed", "sent", 5))
        shop.send(report("streak", False, state="steady", id="1"), report("streak", False, state="steady", id="2"))
        shop.send(step("streak", "search", input={"q": "boots"}), event("streak", "model", model="m", cost=0.5))
        copy = back_up(shop.data, folder / "copy")
    (SAMPLES / f"v{SCHEMA_VERSION}.db.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_the_stored_sample_opens_and_its_runs_go_on(tmp_path, version):
    if os.environ.get("KEYSTATE_WRITE_SAMPLE") and version == SCHEMA_VERSION:
        write_sample(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / DATABASE).write_bytes(gzip.decompress((SAMPLES / f"v{version}.db.gz").read_bytes()))
    with closing(Shop(tmp_path / "data", rules=None)) as shop:
        assert shop.committer.partition.clock > START + HOUR // 2
        assert shop.view.runs(RunFilter()).total == 5
        assert shop.view.standing("shop", "done", shop.now).verified
        assert {need.run for need in shop.view.needs(None).needs} == {"paused", "asking"}
        (incident,) = shop.view.incidents(None).incidents
        assert (incident.cause, incident.first_run, incident.policy) == ("quality", "paused", "hand_over")
        assert "takeover" in [getattr(record, "type", None) for record in shop.store.outbox()[0]]
        assert shop.committer.tracker.reports(shop.committer.partition.scopes, START + HOUR)[0].runs == 1
        assert of_kind(shop.send(report("streak", False, state="steady", id="2")), "ignored")
        assert of_kind(shop.send(report("streak", False, state="steady")), "state")[0]["status"] == "failed"
        assert of_kind(shop.send(refund("owed", "confirmed", 5, receipt="bank-1")), "gate")[0]["allowed"]
        assert len(list(stored_entries(shop.data))) > 15
        assert [call.name for call in shop.view.calls("shop", "streak").calls] == ["search", "m"][: 2 * (version > 1)]


def test_a_database_of_version_1_is_read_without_a_migration(tmp_path):
    (tmp_path / DATABASE).write_bytes(gzip.decompress((SAMPLES / "v1.db.gz").read_bytes()))
    with closing(View(tmp_path / DATABASE)) as view:
        assert [(row.attempt, row.parent) for row in view.runs(RunFilter(search="done")).runs] == [(1, None)]
        view.add_children(standing := view.standing("shop", "done", START), None)
        assert (standing.verified, standing.children) == (True, [])
        assert len(view.needs(None).needs) == 2
