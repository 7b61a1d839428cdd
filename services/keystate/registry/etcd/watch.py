"""The rules in force, kept up with etcd."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from prometheus_client import CollectorRegistry, Gauge

from keystate.registry.etcd.client import Etcd, Listing
from keystate.registry.etcd.connection import EtcdError
from keystate.registry.etcd.judgement import Judgement, judge_all
from keystate.registry.etcd.layout import SOURCES, STATUS
from keystate.registry.etcd.store import RulesStore
from keystate.rules.model import Scope

DELETED = Judgement(None, {})

log = logging.getLogger(__name__)


class RulesWatch:
    def __init__(self, etcd: Etcd, registry: CollectorRegistry | None = None) -> None:
        self.scopes: dict[str, Scope] = {}
        self.refused: dict[str, list[str]] = {}
        """The errors of each scope whose latest value is invalid. Its last good rules, if any, are in `scopes`."""
        self._etcd = etcd
        self._store = RulesStore(etcd)
        self._judgements: dict[str, Judgement] = {}
        self._noted: dict[str, Judgement] | None = None
        self._good_at: dict[str, int] = {}
        self._complaint = ""
        self._refusals = Gauge(
            "keystate_rules_refused", "1 while a scope's latest value in etcd is invalid.", ["scope"], registry=registry
        )
        connected = Gauge("keystate_etcd_connected", "1 while the rules follow etcd.", registry=registry)
        connected.set_function(lambda: etcd.connected)

    async def changes(self) -> AsyncGenerator[dict[str, Scope], None]:
        """All rules in force: once etcd has been read, then whenever they or the refusals change. It never ends."""
        told = None
        async with aclosing(self._etcd.follow(*SOURCES)) as listings:
            async for listing in listings:
                await self._take(listing)
                if told != (self.scopes, self.refused):
                    told = (self.scopes, self.refused)
                    yield dict(self.scopes)

    async def _take(self, listing: Listing) -> None:
        earlier = self._judgements
        judgements = await asyncio.to_thread(judge_all, listing, self._etcd.root, earlier)
        scopes = {}
        for name, judgement in judgements.items():
            if judgement.scope:
                self._good_at[name] = listing.revision
            elif name not in earlier or judgement.errors != earlier[name].errors:
                log.warning("The rules of %r in etcd are refused: %s", name, "; ".join(judgement.errors))
            if scope := judgement.scope or await self._last_good(name):
                scopes[name] = _same_object(self.scopes.get(name), scope)
            self._refusals.labels(name).set(judgement.scope is None)
        for name in earlier.keys() - judgements.keys():
            self._refusals.remove(name)
            self._good_at[name] = listing.revision
        self._judgements = judgements
        await self._note(listing)
        self.scopes = scopes
        self.refused = {name: list(judgement.errors) for name, judgement in judgements.items() if not judgement.scope}

    async def _last_good(self, name: str) -> Scope | None:
        """Another process may have seen a good value that this one missed, or was not yet there for."""
        try:
            stored = await self._store.last_good(name, after=self._good_at.get(name, 0))
        except EtcdError as error:
            self._complain(f"Cannot read the last good rules of {name!r}: {error}")
            stored = None
        return stored or self.scopes.get(name)

    async def _note(self, listing: Listing) -> None:
        """Rules apply even if this fails, as it does for a user who may only read. The next listing tries again."""
        try:
            noted = self._noted or {}
            known = noted if self._noted is not None else (await self._etcd.list(STATUS)).under(STATUS)
            news = {name: judgement for name, judgement in self._judgements.items() if judgement is not noted.get(name)}
            await self._store.note(news | {name: DELETED for name in known if name not in self._judgements}, listing)
        except EtcdError as error:
            self._complain(f"Cannot write the status and history of the rules: {error}")
        else:
            self._noted = self._judgements

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("%s", complaint)
        self._complaint = complaint


def _same_object(old: Scope | None, new: Scope) -> Scope:
    return old if old and (old.text, old.patterns) == (new.text, new.patterns) else new
