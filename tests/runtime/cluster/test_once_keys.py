"""Claims in a real etcd, with the log's side in the test's hands."""

import asyncio
from contextlib import closing
from uuid import uuid4

import pytest
from msgspec.structs import replace

from keystate.api.ports import Batch
from keystate.collector.events.parse import parse_event
from keystate.engine import once
from keystate.registry.etcd import Etcd, EtcdSettings
from keystate.rules import compile_scope
from keystate.runtime.cluster.services.api import once_keys
from tests.runtime.embedded.shop import Shop, refund
from tests.support.cluster import shared_etcd

pytestmark = pytest.mark.cluster

RULES = "version: 1\nscope: shop\neffects: {refund: {once_per: intent.amount}}"


class Api:
    def __init__(self, shop, etcd):
        self.shop, self.etcd, self.looked = shop, etcd, asyncio.Event()
        self.keys = once_keys.OnceKeys(etcd, shop.view, lambda *_: shop.committer.partition.clock, self._catch_up)

    async def _catch_up(self, *_):
        self.looked.set()

    async def claim(self, run, amount=5):
        """Gives the `sent` event with its verdict, not yet logged."""
        self.shop.send(refund(run, "planned", amount))
        event = parse_event(refund(run, "sent", amount))
        return replace(event, validations=(await self.keys.claim(compile_scope(RULES), event),))

    def log(self, event):
        return self.shop.committer.commit([Batch("test", [event], [b"{}"])], None)[1][0][0]


@pytest.fixture
async def api(tmp_path, monkeypatch):
    settings = EtcdSettings(etcd=shared_etcd().endpoint, etcd_prefix=f"/{uuid4().hex}")
    with closing(Shop(tmp_path / "data", RULES)) as shop:
        monkeypatch.setattr(once_keys, "now", lambda: shop.now)
        monkeypatch.setattr(once_keys, "_PATIENCE", 60)
        async with Etcd(settings, timeout=30) as etcd:
            yield Api(shop, etcd)


async def test_a_rival_waits_for_a_claim_that_is_on_its_way_to_the_log(api):
    first = await api.claim("first")
    rival = asyncio.create_task(api.claim("second"))
    await api.looked.wait()
    assert api.log(first).allowed
    assert api.log(await rival).held_by == "first"


async def test_a_claim_that_was_taken_over_allows_nothing_when_it_arrives_at_last(api):
    late = await api.claim("first")
    api.shop.skip(once.CLAIM_LASTS + 1)
    second = await api.claim("second")
    assert (api.log(late).allowed, api.log(second).allowed) == (False, True)


async def test_only_claims_that_no_effect_holds_are_swept(api):
    assert api.log(await api.claim("paid", 1)).allowed
    await api.claim("dead", 2)
    api.shop.skip(once.CLAIM_LASTS + 1)
    await api.claim("on its way", 3)
    await api.keys.drop_unused("", api.shop.now + 1)
    left = (await api.etcd.list(once_keys.CLAIMS)).items.values()
    assert {once_keys.decode(item, once_keys.Claim).run for item in left} == {"paid", "on its way"}
