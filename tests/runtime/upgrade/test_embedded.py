"""A data folder of the first release, upgraded as docs/guides/upgrading.md says."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.runtime.upgrade.shop import RULES, Shop, released, switch
from tests.support.embedded import KEYSTATE, Server, clean_environment
from tests.support.learning import command


def version(folder):
    with closing(sqlite3.connect(f"{(folder / 'keystate.db').as_uri()}?mode=ro", uri=True)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def read_by_commands(server, backup):
    """Today's commands read the folder before a server has migrated it."""
    for arguments in (
        ["status"],
        ["status", "shop"],
        ["status", "shop", "paged"],
        ["audit", "shop", "paid", "--verify"],
        ["export"],
        ["analyze"],
        ["backtest", "--rules", server.rules],
        ["backup", backup],
    ):
        done = command(*arguments, "--data", server.data)
        assert done.code == 0, (arguments, done.err)
    assert version(server.data) == version(backup) == 1


def actions(records):
    return [(r["run"], r["id"]) for r in records if r["kind"] == "action" and r["run"] != "looping"]


@pytest.mark.parametrize("ending", ["kill", pytest.param("stop", marks=pytest.mark.chaos)])
def test_work_under_way_goes_on(tmp_path, ending):
    old = released()
    with Shop(tmp_path) as shop:
        server = Server(tmp_path, RULES, "--gap", "10m", "--notify", shop.notify)
        switch(server.process, old)
        with server:
            shop.begin(server)
            getattr(server, ending)()
            read_by_commands(server, tmp_path / "backup")
            switch(server.process, KEYSTATE)
            server.start()
            shop.finish()
            server.stop()
    assert "Traceback" not in server.process.log.read_text()

    def lines(*arguments):
        return [json.loads(line) for line in command(*arguments).out.splitlines()]

    (tmp_path / "log.jsonl").write_text(command("export", "--data", server.data).out)
    stored = lines("export", "--data", server.data, "--records")
    assert actions(lines("replay", tmp_path / "log.jsonl", "--format", "jsonl")) == actions(stored) != []


@pytest.mark.chaos
def test_only_the_backup_leads_back(tmp_path):
    old = released()
    with Shop(tmp_path) as shop:
        server = Server(tmp_path, RULES, "--gap", "10m", "--notify", shop.notify)
        switch(server.process, old)
        with server:
            shop.begin(server)
            server.stop()
            assert command("backup", "--data", server.data, tmp_path / "backup").code == 0
            switch(server.process, KEYSTATE)
            server.start()
            server.stop()
            switch(server.process, old)
            refused = subprocess.run(server.process.command, capture_output=True, timeout=120, env=clean_environment())
            assert (refused.returncode, b"newer keystate" in refused.stderr) == (2, True)
            server.data.rename(tmp_path / "upgraded")
            (tmp_path / "backup").rename(server.data)
            server.start()
            shop.assert_kept()
