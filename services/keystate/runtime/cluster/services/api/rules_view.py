"""The rules as the API knows them: those in force on each partition, their history, and the edits that etcd refused."""

import asyncio
from contextlib import suppress
from functools import partial
from operator import itemgetter

from keystate.history.rows import RefusedEdit
from keystate.history.writer import ViewWriter
from keystate.messages.log import RulesEntry
from keystate.messages.times import format_time, parse_time
from keystate.registry.etcd import EtcdError, RulesStore
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.health import Pulse
from keystate.runtime.cluster.live_rules import LiveRules
from keystate.runtime.cluster.process import now
from keystate.runtime.cluster.services.api.cache import Cache

_Revision = tuple[RulesEntry, str | None]
_HISTORY_WITHIN = 3.0


class RulesView:
    def __init__(self, live: LiveRules, cache: Cache, partitions: int) -> None:
        self.by_partition: list[dict[str, Scope]] = [{} for _ in range(partitions)]
        self.deleted: list[dict[str, Scope]] = [{} for _ in range(partitions)]
        """The last rules of deleted scopes, under which their runs finish."""
        self.opened = [False] * partitions
        """Whether each partition has had its first rules."""
        self.latest: dict[str, Scope] = {}
        """Replaced whole, since other threads read it."""
        self._live, self._cache = live, cache
        self._received: dict[str, int] = {}
        self._since: dict[tuple[int, str], int] = {}
        """When each partition took the rules that it has for a scope. A mere copy does not count."""

    async def take(self, partition: int, entry: RulesEntry) -> None:
        scope = await self._compiled(entry)
        revisions = [] if entry.scope in self._received else await self._history_before(entry)
        await self._cache.write(partial(_write, [*revisions, (entry, scope.revision if scope else None)]))
        before = self.by_partition[partition].get(entry.scope)
        if not (scope and before and scope.revision == before.revision):
            self._since[partition, entry.scope] = entry.received
        last = None if scope else before
        self.deleted[partition] = _with(self.deleted[partition], entry.scope, last)
        self.by_partition[partition] = _with(self.by_partition[partition], entry.scope, scope)
        self.opened[partition] = True
        if entry.received >= self._received.get(entry.scope, 0):
            self._received[entry.scope] = entry.received
            self.latest = _with(self.latest, entry.scope, scope)

    def coming(self, name: str, partition: int) -> Scope | None:
        """Newer rules than the partition has, in etcd or on another partition. Its engine may be cut off from etcd."""
        ours, pushed = self.by_partition[partition].get(name), (self._live.scopes or {}).get(name)
        found = self._in_force(name)
        if pushed:
            written = self._live.copy.edited_at.get(name, self._live.changed_at)
            if self._live.etcd.connected:
                found = [each for each in found if each[1].revision != pushed.revision]
            found.append((written, pushed))
        time, newest = max(found, key=itemgetter(0), default=(0, None))
        if newest is None or (ours and ours.revision == newest.revision):
            return None
        return newest if time > self._since.get((partition, name), 0) else None

    def doubt(self) -> str | None:
        """Set if rules have changed since this process lost etcd. Then etcd is up, and tokens may have changed too."""
        etcd, known = self._live.etcd, self._live.scopes or {}
        for name, scope in () if etcd.connected else self.latest.items():
            missed = name not in known or known[name].revision != scope.revision
            if missed and any(since > self._live.changed_at for since, _ in self._in_force(name)):
                return "cannot reach etcd, though an engine has had newer rules from it"
        return None

    def _in_force(self, name: str) -> list[tuple[int, Scope]]:
        return [(self._since[n, name], scopes[name]) for n, scopes in enumerate(self.by_partition) if name in scopes]

    async def watch_for_doubt(self, pulse: Pulse, every: float) -> None:
        while True:
            pulse.doubt = self.doubt()
            pulse.progress()
            await asyncio.sleep(every)

    async def follow_refusals(self) -> None:
        while True:
            changed, time = self._live.changed, format_time(now())
            edits = [
                RefusedEdit(source=f"{self._live.etcd.root}rules/{name}", scope=name, time=time, errors=errors)
                for name, errors in self._live.refused.items()
            ]
            await self._cache.write(partial(ViewWriter.write_refused, edits=edits))
            await asyncio.wait([changed])

    async def _compiled(self, entry: RulesEntry) -> Scope | None:
        if entry.text is None:
            return None
        known = self.latest.get(entry.scope)
        if known and (known.text, known.patterns) == (entry.text, entry.patterns or {}):
            return known
        try:
            return await asyncio.to_thread(compile_scope, entry.text, path=entry.scope, patterns=entry.patterns)
        except RulesError as error:
            raise Halt(
                f"The engine runs rules that do not load here:\n{error}\n"
                "Install the same version of keystate, and the same functions, for every service."
            ) from None

    async def _history_before(self, entry: RulesEntry) -> list[_Revision]:
        """The state topic has only the rules in force. Their past is in etcd, and can be done without."""
        versions = []
        if self._live.etcd.connected or (self._live.scopes is None and not self._received):
            with suppress(EtcdError, TimeoutError):
                async with asyncio.timeout(_HISTORY_WITHIN):
                    versions = await RulesStore(self._live.etcd).history(entry.scope)
        return [
            (RulesEntry(scope=entry.scope, text=v.text, patterns=v.patterns, received=parse_time(v.time)), v.revision)
            for v in reversed(versions)
            if v.state == "accepted" and parse_time(v.time) < entry.received
        ]


def _write(revisions: list[_Revision], writer: ViewWriter) -> None:
    for entry, revision in revisions:
        writer.write_rules(entry, revision)


def _with(scopes: dict[str, Scope], name: str, scope: Scope | None) -> dict[str, Scope]:
    others = {other: rules for other, rules in scopes.items() if other != name}
    return {**others, name: scope} if scope else others
