import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from keystate.registry.etcd import Etcd, EtcdSettings, RulesStore, RulesWatch, store
from tests.support.etcd_rules import PATTERN, criterion, scope_text
from tests.support.servers import etcd_server

pytestmark = pytest.mark.cluster


@asynccontextmanager
async def watching(etcd, registry=None):
    watch = RulesWatch(etcd, registry)
    changes = watch.changes()

    async def changed():
        async with asyncio.timeout(90):
            return await anext(changes)

    try:
        yield watch, changed
    finally:
        await changes.aclose()


def compact(member):
    revision = json.loads(member.ctl("get", "-w", "json", "any"))["header"]["revision"]
    member.ctl("compact", "--physical", str(revision))


async def test_a_plain_put_applies_and_a_delete_ends_it(etcd, etcdctl):
    async with watching(etcd) as (watch, changed):
        assert await changed() == {}
        etcdctl.put("rules/content", scope_text(0.7))
        first = (await changed())["content"]
        assert criterion(first) == "value >= 0.7"
        etcdctl.put("rules/other", scope_text(name="other"))
        assert (await changed())["content"] is first
        etcdctl.delete("rules/content")
        assert set(await changed()) == {"other"}
        assert watch.refused == {}
    assert json.loads(etcdctl.get("status/content"))["state"] == "deleted"


async def test_a_refused_edit_is_visible_and_the_last_good_rules_run_on(etcd, etcdctl):
    registry = CollectorRegistry()
    etcdctl.put("rules/content", scope_text(0.7))
    async with watching(etcd, registry) as (watch, changed):
        good = (await changed())["content"]
        etcdctl.put("rules/content", scope_text("valu"))
        assert (await changed())["content"] is good
        status = json.loads(etcdctl.get("status/content"))
        assert (status["state"], status["version"], status["in_force"]) == ("refused", 2, 1)
        assert status["errors"] == watch.refused["content"]
        assert "rules/content:5:" in status["errors"][0]
        assert registry.get_sample_value("keystate_rules_refused", {"scope": "content"}) == 1

        async with watching(etcd) as (_, started_later):
            assert (await started_later())["content"].revision == good.revision

        etcdctl.put("rules/content", scope_text(0.8))
        assert criterion((await changed())["content"]) == "value >= 0.8"
        assert registry.get_sample_value("keystate_rules_refused", {"scope": "content"}) == 0


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (b"", ""),
        (b"\xc3\xa9\xff\xfe\x81", ""),
        (b"[1, 2", ""),
        (scope_text(name="other").encode(), "Make them agree"),
    ],
)
async def test_any_value_is_survived(etcd, value, error):
    await etcd.put("rules/content", value)
    await etcd.put("rules/fine", b"\xef\xbb\xbf" + scope_text(name="fine").replace("\n", "\r\n").encode())
    async with watching(etcd) as (watch, changed):
        assert set(await changed()) == {"fine"}
        assert error in watch.refused["content"][0]


async def test_a_bad_value_does_not_revive_a_deleted_scope(etcd):
    await etcd.put("rules/content", scope_text().encode())
    async with watching(etcd) as (_, changed):
        await changed()
        await etcd.delete("rules/content")
        await etcd.put("rules/content", b"nonsense")
        assert [await changed(), await changed()] == [{}, {}]
    async with watching(etcd) as (_, changed):
        assert await changed() == {}


async def test_a_changed_pattern_recompiles_its_users(etcd, etcdctl):
    etcdctl.put("patterns/common", PATTERN.format(bound=1))
    etcdctl.put("rules/content", scope_text(more="use: [common]\n"))
    etcdctl.put("rules/other", scope_text(name="other"))
    async with watching(etcd) as (watch, changed):
        before = await changed()
        etcdctl.put("patterns/common", PATTERN.format(bound=2))
        after = await changed()
        assert criterion(after["content"], "shared") == "value >= 2"
        assert after["other"] is before["other"]
        etcdctl.delete("patterns/common")
        assert (await changed())["content"] is after["content"]
        assert "no pattern named 'common'" in watch.refused["content"][0]
    assert [version.cause for version in await RulesStore(etcd).history("content")] == ["pattern", "pattern", "edit"]
    assert len(await RulesStore(etcd).history("other")) == 1


async def test_watchers_at_different_points_note_each_edit_once(etcd):
    async with watching(etcd) as (_, quick), watching(etcd) as (_, slow):
        await asyncio.gather(quick(), slow())
        for bound in (1, 2, 3):
            await etcd.put("rules/content", scope_text(bound).encode())
        await asyncio.gather(quick(), slow())
        for changed in (quick, quick, slow, slow):
            await changed()
    history = await RulesStore(etcd).history("content")
    assert [(version.number, version.text) for version in history] == [(n, scope_text(n)) for n in (3, 2, 1)]


async def test_a_command_that_is_overtaken_by_a_service_tells_the_services_status(etcd):
    class Overtaken(RulesStore):
        async def history(self, scope):
            await RulesStore(etcd).survey()
            return await super().history(scope)

    await RulesStore(etcd).put(scope_text())
    assert (await Overtaken(etcd).survey())[1]["content"].version == 1


async def test_old_versions_go_but_never_the_one_in_force(etcd, monkeypatch):
    monkeypatch.setattr(store, "VERSIONS_KEPT", 2)
    for text in (scope_text(1), scope_text(2), "a", "b", "c"):
        await etcd.put("rules/content", text.encode())
        await RulesStore(etcd).survey()
    assert [version.number for version in await RulesStore(etcd).history("content")] == [5, 4, 2]


async def test_etcd_unreachable_restarted_and_compacted(tmp_path):
    with etcd_server(tmp_path) as member:
        member.ctl("put", "/keystate/rules/content", stdin=scope_text(1))
        member.kill()
        async with Etcd(EtcdSettings(etcd=member.endpoint)) as etcd, watching(etcd) as (watch, changed):
            first = asyncio.ensure_future(changed())
            assert not (await asyncio.wait([first], timeout=1))[0], "an unreachable etcd must not look empty"
            await asyncio.to_thread(member.start)
            assert criterion((await first)["content"]) == "value >= 1"

            # The watch has listed and not yet subscribed, so the revision that it will ask for is gone.
            member.ctl("put", "/keystate/rules/content", stdin=scope_text(2))
            member.ctl("put", "/keystate/rules/content", stdin=scope_text(3))
            compact(member)
            assert criterion((await changed())["content"]) == "value >= 3"

            following = asyncio.ensure_future(changed())
            member.kill()
            while etcd.connected:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            assert criterion(watch.scopes["content"]) == "value >= 3"
            await asyncio.to_thread(member.start)
            member.ctl("put", "/keystate/rules/content", stdin=scope_text(4))
            assert criterion((await following)["content"]) == "value >= 4"
            compact(member)
            history = await RulesStore(etcd).history("content")
            assert [version.text for version in history] == [scope_text(n) for n in (4, 3, 1)]


async def test_a_user_who_may_only_read_still_gets_the_rules(tmp_path, caplog):
    with etcd_server(tmp_path, flags=["--bcrypt-cost=4"]) as member:
        member.ctl("put", "/keystate/rules/content", stdin=scope_text())
        for command in (
            "user add root:secret",
            "user grant-role root root",
            "user add reader:secret",
            "role add reading",
            "role grant-permission reading --prefix read /keystate/",
            "user grant-role reader reading",
            "auth enable",
        ):
            member.ctl(*command.split())
        settings = EtcdSettings(etcd=member.endpoint, etcd_user="reader", etcd_password="secret")
        async with Etcd(settings) as etcd, watching(etcd) as (_, changed):
            assert set(await changed()) == {"content"}
            assert (await RulesStore(etcd).survey())[1]["content"].state == "accepted"
    assert "permission denied" in caplog.text


async def test_keys_stored_in_format_1_are_read(etcd):
    for key, value in json.loads(Path(__file__).with_name("stored-1.json").read_bytes()).items():
        await etcd.put(key, value.encode())
    async with watching(etcd) as (watch, changed):
        assert criterion((await changed())["content"], "shared") == "value >= 1"
        assert "content" in watch.refused
    assert (await RulesStore(etcd).history("content"))[-1].author == "ann"


async def test_keys_of_a_newer_format_are_left_alone(etcd, caplog):
    await etcd.put("status/content", b'{"format": 2}')
    await etcd.put("rules/content", scope_text().encode())
    async with watching(etcd) as (_, changed):
        assert set(await changed()) == {"content"}
    assert (await etcd.get("status/content")).value == b'{"format": 2}'
    assert "Upgrade keystate" in caplog.text
