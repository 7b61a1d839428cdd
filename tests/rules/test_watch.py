import asyncio
import io
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

from keystate.registry.watch import FileWatch
from keystate.rules import RulesError


def text(name="a", owner="first"):
    return f"version: 1\nscope: {name}\nowner: {owner}\ndeadline: 1m\n"


class Watched:
    """A folder with `a.yaml`, watched on made-up time."""

    def __init__(self, folder):
        self.folder, self.file, self.now = folder, folder / "a.yaml", 0
        if not self.file.exists():
            self.file.write_text(text())
        self.watch = FileWatch([folder])

    def after(self, seconds):
        """What has changed, as (owners of changed scopes, deleted scopes, number of new errors)."""
        assert not self.watch.look(self.now)
        self.now += seconds
        changes = self.watch.look(self.now)
        return [scope.owner for scope in changes.changed], list(changes.deleted), len(changes.refused)


NOTHING = ([], [], 0)


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "rules").mkdir()
    return Watched(tmp_path / "rules")


def test_an_edit_counts_once_and_a_comment_never(watched):
    watched.file.write_text(text(owner="second"))
    assert watched.after(1) == (["second"], [], 0)
    watched.file.write_text("# A note\n" + text(owner="second"))
    assert watched.after(5) == NOTHING
    assert watched.watch.scopes["a"].text.startswith("# A note")


def test_a_broken_edit_keeps_the_last_good_rules(watched):
    watched.file.write_text("version: 1\nscope: [")
    assert watched.after(5) == ([], [], 1)
    assert watched.after(60) == NOTHING
    assert (watched.watch.scopes["a"].owner, watched.watch.scope_of(watched.file)) == ("first", "a")
    watched.file.write_text(text())
    assert watched.after(5) == NOTHING
    assert watched.watch.problems == ()


def test_a_save_by_renaming_is_no_deletion(watched):
    watched.file.rename(watched.folder / "a.yaml~")
    assert watched.after(1) == NOTHING
    watched.file.write_text(text(owner="second"))
    assert watched.after(1) == (["second"], [], 0)


def test_half_a_file_is_given_time(watched):
    watched.file.write_text("version: 1\nscope: a\n")
    assert watched.after(1) == NOTHING
    assert watched.after(2) == ([None], [], 0)


def test_deleting_moving_and_renaming(watched):
    moved = watched.file.rename(watched.folder / "moved.yaml")
    assert watched.after(5) == NOTHING
    moved.write_text(text("b"))
    assert watched.after(5) == (["first"], ["a"], 0)
    moved.unlink()
    assert watched.after(5) == ([], ["b"], 0)


def test_a_file_moved_and_broken_at_once_is_no_deletion(watched):
    watched.file.rename(watched.folder / "moved.yaml").write_text("[")
    assert watched.after(5) == ([], [], 1)
    (watched.folder / "moved.yaml").unlink()
    assert watched.after(5) == ([], ["a"], 0)


def test_a_lost_folder_is_no_deletion(watched):
    shutil.rmtree(watched.folder)
    assert watched.after(5) == ([], [], 1)
    assert list(watched.watch.scopes) == ["a"]


def test_a_copy_does_not_replace_the_original(watched):
    (watched.folder / "0 copy.yaml").write_text(text(owner="copy"))
    assert watched.after(5) == ([], [], 1)
    watched.file.unlink()
    assert watched.after(5) == (["copy"], [], 0)


def test_a_changed_pattern_reloads_its_users(tmp_path):
    (tmp_path / "patterns").mkdir()
    (tmp_path / "patterns/mine.yaml").write_text("policies: []")
    (tmp_path / "a.yaml").write_text(text() + "use: mine\n")
    watched = Watched(tmp_path)
    (tmp_path / "patterns/mine.yaml").write_text("policies: [{id: p, when: step.failed, action: {type: alert}}]")
    assert watched.after(1) == (["first"], [], 0)


def test_a_start_beside_a_broken_file(watched):
    (watched.folder / "b.yaml").write_text("[")
    with pytest.raises(RulesError):
        FileWatch([watched.folder])
    lenient = FileWatch([watched.folder], strict=False)
    assert (list(lenient.scopes), len(lenient.problems)) == (["a"], 1)


async def test_a_config_map_is_followed_live(tmp_path):
    numbers = count()

    def publish(owner):
        (folder := tmp_path / f"..{next(numbers)}").mkdir()
        (folder / "a.yaml").write_text(text(owner=owner))
        (tmp_path / "..next").symlink_to(folder.name)
        (tmp_path / "..next").replace(tmp_path / "..data")

    publish("first")
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    stop = asyncio.Event()
    changes = FileWatch([tmp_path], settle=0.02).changes(stop)
    async with asyncio.timeout(60):
        for owner in ("second", "third"):
            publish(owner)
            assert [scope.owner for scope in (await anext(changes)).changed] == [owner]
        stop.set()
        assert [more async for more in changes] == []


def test_piped_rules_stay_in_force_while_files_change(watched, monkeypatch):
    monkeypatch.chdir(watched.folder)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text("piped").encode())))
    watched.watch = FileWatch([Path("-"), watched.folder])
    watched.file.write_text(text(owner="second"))
    Path("patterns").mkdir()
    Path("patterns/new.yaml").touch()
    assert watched.after(5) == (["second"], [], 0)
    assert set(watched.watch.scopes) == {"a", "piped"}
