"""The rules in etcd, followed once for all the services of a process."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry

from keystate.registry.etcd import Etcd, EtcdError, EtcdSettings, RulesWatch
from keystate.registry.etcd.layout import SOURCES
from keystate.rules.model import Scope
from keystate.runtime.cluster.process import now
from keystate.runtime.settings import Settings

_WATCH_WITHIN = 2.0


class _Settings(Settings, EtcdSettings):
    """Apart from the others, so that a service without etcd never imports gRPC."""


class EtcdRules(NamedTuple):
    """What etcd held at one moment. See `RulesWatch`."""

    scopes: Mapping[str, Scope]
    refused: Collection[str]
    deleted: Collection[str]
    edited_at: Mapping[str, int]


class LiveRules:
    def __init__(self, flags: Mapping[str, Any], metrics: CollectorRegistry) -> None:
        """Raises `SettingsError`."""
        settings = _Settings.read(**flags)
        self.etcd = Etcd(settings)
        self.configured = "etcd" in settings.model_fields_set
        """Whether its address was given, and is not just the default."""
        self.scopes: Mapping[str, Scope] | None = None
        """None until etcd has been read."""
        self.refused: Mapping[str, list[str]] = {}
        self.changed_at = 0
        self._last: dict[str, Scope] = {}
        self.changed: asyncio.Future[None] = asyncio.Future()
        """Done at the next change. Take it before looking at the rules, and none can slip by."""
        self._watch = RulesWatch(self.etcd, metrics)

    @property
    def copy(self) -> EtcdRules:
        """As last read, which may be long ago."""
        return EtcdRules(self.scopes or {}, self.refused, self._watch.deleted, self._watch.edited_at)

    @property
    def last_known(self) -> Mapping[str, Scope]:
        """With the scopes that etcd has lost."""
        return {name: scope for name, scope in self._last.items() if name not in self._watch.deleted}

    async def confirm(self) -> EtcdRules | None:
        """The copy, if etcd says just now that it is current. A watch that is cut off can look merely quiet."""
        with suppress(EtcdError):
            fresh = await self.etcd.list(*SOURCES)
            if self._watch.listing is not None and self._watch.listing.items == fresh.items:
                return self.copy
        return None

    async def catch_up(self, scope: str) -> None:
        """Waits a moment for an edit of the scope that etcd has taken and the watch has not brought yet."""
        with suppress(EtcdError, TimeoutError):
            async with asyncio.timeout(_WATCH_WITHIN):
                item = await self.etcd.get(f"rules/{scope}") if self.etcd.connected else None
                while item and scope not in self.refused and not self._has(scope, item.value):
                    await asyncio.wait([self.changed])

    def _has(self, name: str, text: bytes) -> bool:
        scope = (self.scopes or {}).get(name)
        return scope is not None and scope.text.split() == text.decode("utf-8-sig", "replace").split()

    async def follow(self) -> None:
        try:
            async for scopes in self._watch.changes():
                self.scopes, self.refused, self.changed_at = scopes, self._watch.refused, now()
                self._last |= scopes
                changed, self.changed = self.changed, asyncio.Future()
                changed.set_result(None)
        finally:
            await self.etcd.close()
