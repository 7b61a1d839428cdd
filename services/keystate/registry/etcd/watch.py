"""The rules in force, kept up with etcd."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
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
        self.deleted: set[str] = set()
        """The scopes that someone deleted. etcd has lost any other that it lacks."""
        self.edited_at: dict[str, int] = {}
        """When each scope's rules were written or deleted, if known. Unlike revisions, this outlasts a new etcd."""
        self.listing: Listing | None = None
        """What all of these were made from. None if etcd failed halfway."""
        self._etcd = etcd
        self._store = RulesStore(etcd)
        self._judgements: dict[str, Judgement] = {}
        self._noted: dict[str, Judgement] = {}
        self._with_status: set[str] = set()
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
        # Deleting a scope leaves its status, which an etcd that lost its data lacks too. Readers cannot write one.
        deleted = (self.deleted | earlier.keys()) - self._with_status if listing.watched else set()
        await self._note(listing)
        deleted = (deleted | self._with_status) - judgements.keys()
        try:
            self.edited_at = await self._edit_times({**dict.fromkeys(deleted), **scopes}, listing)
            self.listing = listing
        except EtcdError as error:
            self._complain(f"Cannot read when the rules were written: {error}")
            self.edited_at, self.listing = {}, None
        self.scopes, self.deleted = scopes, deleted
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
            self._with_status = set()
            self._with_status = set((await self._etcd.list(STATUS)).under(STATUS))
            noted = self._noted if listing.watched else {}
            judgements = dict.fromkeys(self._with_status, DELETED) | self._judgements
            await self._store.note({name: j for name, j in judgements.items() if j is not noted.get(name)}, listing)
        except EtcdError as error:
            self._complain(f"Cannot write the status and history of the rules: {error}")
        else:
            self._noted, self._with_status = judgements, set(judgements)

    async def _edit_times(self, scopes: Mapping[str, Scope | None], listing: Listing) -> dict[str, int]:
        times = {}
        for name, scope in scopes.items():
            same = listing.watched and scope is self.scopes.get(name) and name in self.edited_at
            if (time := self.edited_at[name] if same else await self._store.edited_at(name, scope)) is not None:
                times[name] = time
        return times

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("%s", complaint)
        self._complaint = complaint


def _same_object(old: Scope | None, new: Scope) -> Scope:
    return old if old and (old.text, old.patterns) == (new.text, new.patterns) else new
