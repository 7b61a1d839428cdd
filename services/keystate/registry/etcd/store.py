"""The status and the history of each scope. Whoever sees a new value first writes both."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from keystate.messages.times import format_time, parse_time
from keystate.registry.etcd import layout
from keystate.registry.etcd.client import Etcd, Item, Listing
from keystate.registry.etcd.connection import EtcdError
from keystate.registry.etcd.judgement import Judgement, as_text, judge_all, pattern_texts
from keystate.registry.etcd.layout import RULES, SOURCES, STATUS, Status, Version
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope

VERSIONS_KEPT = 100


class RulesStore:
    def __init__(self, etcd: Etcd) -> None:
        self.etcd = etcd

    async def put(self, text: str) -> None:
        """Writes one scope as `etcdctl put` would. Raises `RulesError` if it does not compile."""
        scope = compile_scope(text, patterns=pattern_texts(await self.etcd.list(layout.PATTERNS)))
        await self.etcd.put(RULES + scope.name, text.encode())

    async def history(self, scope: str) -> list[Version]:
        """Newest first."""
        return [version for version, _ in await self._history(scope)]

    async def last_good(self, scope: str, after: int = 0) -> Scope | None:
        """The newest version since any deletion that compiles here, among those kept `after` that etcd revision."""
        for version, revision in await self._history(scope):
            if version.state == "deleted" or revision <= after:
                break
            if version.state == "accepted":
                with suppress(RulesError):
                    return await asyncio.to_thread(compile_scope, version.text, patterns=version.patterns)
        return None

    async def edited_at(self, name: str, scope: Scope | None) -> int | None:
        """When these rules, or with None the scope's deletion, became the latest. None if the status does not say."""
        item, status = await self.etcd.get(STATUS + name), None
        with suppress(EtcdError):  # A newer format.
            status = layout.decode(item, Status)
        if status is None or status.revision != (scope.revision if scope else None):
            return None
        if status.state != "refused":
            return parse_time(status.time)
        version = layout.decode(await self.etcd.get(layout.history_key(name, status.in_force or 0)), Version)
        return parse_time(version.time) if version else None

    async def survey(self) -> tuple[Listing, dict[str, Status]]:
        """What etcd holds, and each scope's status. It also notes what no service has seen yet, if it may write.

        A service's word on a value stands, since it may have functions installed that this process has not.
        """
        listing = await self.etcd.list(*SOURCES, STATUS)
        judgements = judge_all(listing, self.etcd.root, {})
        statuses = {}
        for name in sorted({*judgements, *listing.under(STATUS)}):
            judgement = judgements.get(name) or Judgement(None, {})
            item = listing.items.get(STATUS + name)
            status = layout.decode(item, Status)
            seen = status and (status.text_hash, status.patterns_hash) == (judgement.text_hash, judgement.patterns_hash)
            if status is None or not seen:
                status, changes = await self._next(name, judgement, listing, status)
                with suppress(EtcdError):
                    if await self.etcd.commit({STATUS + name: item.revision if item else 0}, changes) is None:
                        status = layout.decode(await self.etcd.get(STATUS + name), Status) or status
            statuses[name] = status
        return listing, statuses

    async def note(self, judgements: Mapping[str, Judgement], listing: Listing) -> None:
        """Brings the status and the history of these scopes up to `listing`."""
        for name, judgement in judgements.items():
            while not await self._try_to_note(name, judgement, listing, await self.etcd.get(STATUS + name)):
                pass

    async def _try_to_note(self, name: str, judgement: Judgement, listing: Listing, item: Item | None) -> bool:
        before = layout.decode(item, Status)
        # A status cannot know of a revision after its own. One that says so was copied from another etcd.
        if before and item and listing.revision < before.as_of < item.revision:
            return True
        status, changes = await self._next(name, judgement, listing, before)
        if before and status == replace(before, as_of=status.as_of):
            return True
        return await self.etcd.commit({STATUS + name: item.revision if item else 0}, changes) is not None

    async def _next(
        self, name: str, judgement: Judgement, listing: Listing, before: Status | None
    ) -> tuple[Status, dict[str, bytes | None]]:
        changes: dict[str, bytes | None] = {}
        if before and _same_outcome(before, judgement):
            status = replace(before, patterns_hash=judgement.patterns_hash, as_of=listing.revision)
        else:
            # Without a status, which someone may have deleted, the history tells where the numbers stand.
            last = (
                before.version if before else max((version.number for version in await self.history(name)), default=0)
            )
            version = _version(name, last + 1, judgement, listing, before)
            status = _status(version, judgement, listing, before)
            changes[layout.history_key(name, version.number)] = layout.encode(version)
            if (oldest := version.number - VERSIONS_KEPT) > 0 and oldest != status.in_force:
                changes[layout.history_key(name, oldest)] = None
        return status, changes | {STATUS + name: layout.encode(status)}

    async def _history(self, scope: str) -> list[tuple[Version, int]]:
        items = (await self.etcd.list(layout.history_prefix(scope))).items.values()
        return [(version, item.revision) for item in reversed(items) if (version := layout.decode(item, Version))]


def _same_outcome(status: Status, judgement: Judgement) -> bool:
    if status.text_hash != judgement.text_hash or status.state != judgement.state:
        return False
    return status.revision == judgement.scope.revision if judgement.scope else status.errors == list(judgement.errors)


def _version(name: str, number: int, judgement: Judgement, listing: Listing, before: Status | None) -> Version:
    scope = judgement.scope
    by_pattern = before and before.text_hash == judgement.text_hash and before.patterns_hash != judgement.patterns_hash
    key = RULES + name
    if by_pattern:
        used = [item for pattern, item in listing.under(layout.PATTERNS).items() if scope and pattern in scope.patterns]
        key = max(used, key=lambda item: item.revision).key if used else ""
    signature = layout.signature_of(listing, key)
    return Version(
        number=number,
        state=judgement.state,
        # Engines order versions by this time, so it must rise even if this machine's clock is behind.
        time=format_time(max(time.time_ns() // 1_000_000, parse_time(before.time) + 1 if before else 0)),
        cause="pattern" if by_pattern else signature.command if signature else "edit",
        author=signature.author if signature else None,
        revision=scope.revision if scope else None,
        text=as_text(judgement.value or b""),
        patterns=dict(scope.patterns) if scope else {},
        errors=list(judgement.errors),
    )


def _status(version: Version, judgement: Judgement, listing: Listing, before: Status | None) -> Status:
    in_force, revision = (version.number, version.revision) if version.state == "accepted" else (None, None)
    if version.state == "refused" and before:
        in_force, revision = before.in_force, before.revision
    return Status(
        state=version.state,
        errors=version.errors,
        version=version.number,
        in_force=in_force,
        revision=revision,
        time=version.time,
        author=version.author,
        text_hash=judgement.text_hash,
        patterns_hash=judgement.patterns_hash,
        as_of=listing.revision,
    )
