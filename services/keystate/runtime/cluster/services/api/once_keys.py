"""Claims `once_per` keys in etcd, before their `sent` events are logged.

etcd only says which effect claimed a key last. Whether that effect still holds it is read from the engine's own state,
so nothing has to be released, and a crash at any point leaves nothing to repair. The next claimant takes the key over
once the holder is not sent and its claim is spent: the gate has answered it, or would refuse it as too old.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256

from msgspec import UNSET

from keystate.api.ports import Unanswered, Unavailable
from keystate.engine import once
from keystate.history.view import View
from keystate.messages.events import EffectEvent, Validation
from keystate.messages.times import DAY, SECOND
from keystate.registry.etcd import Etcd, EtcdError
from keystate.registry.etcd.client import Item
from keystate.registry.etcd.layout import Stored, decode, encode
from keystate.rules.model import Scope
from keystate.runtime.cluster.process import now

log = logging.getLogger(__name__)

CLAIMS = "claims/"
_PATIENCE = once.CLAIM_LASTS / SECOND + 3
"""Long enough for a dead API's claim to run out, and shorter than the SDK waits for a gate."""
_SWEEP_EVERY = 60


class Claim(Stored, kw_only=True):
    scope: str
    key: str
    run: str
    effect: str
    claimed_at: int


class OnceKeys:
    def __init__(
        self,
        etcd: Etcd,
        view: View,
        clock: Callable[[str, str], int],
        catch_up: Callable[[str, str], Awaitable[None]],
    ) -> None:
        """`clock` and `catch_up` take a scope and a run, and are about the partition of that run."""
        self._etcd, self._view, self._clock, self._catch_up = etcd, view, clock, catch_up

    async def claim(self, scope: Scope, event: EffectEvent) -> Validation | None:
        """None if the event has no key, which the gate then deals with."""
        data = self._view.stored_effect(event.scope, event.run, event.effect)
        if data is None or data.status != "authorized":
            await self._catch_up(event.scope, event.run)  # It may have been planned through another API.
            data = self._view.stored_effect(event.scope, event.run, event.effect)
        spec = scope.effects.get(event.name or data.name or "") if data and event.intent is not UNSET else None
        if spec is None:
            return None
        standing = self._view.standing(event.scope, event.run, now()) if any(p.reads for p in spec.once_per) else None
        if (own := once.key_of(spec, event.intent, standing.invariants if standing else {})) is None:
            return None
        key = f"{spec.id}/{own}"
        try:
            async with asyncio.timeout(_PATIENCE):
                # The view also knows the holders that an etcd restored from a backup has lost.
                for run, effect in self._view.effects_with_key(event.scope, spec.id, own):
                    if (run, effect) != (event.run, event.effect) and (
                        verdict := await self._held(event.scope, key, run, effect)
                    ):
                        return verdict
                return await self._take(event, key, data.claimed_at if data else 0)
        except (EtcdError, TimeoutError, Unavailable, Unanswered) as error:
            why = "etcd does not answer" if isinstance(error, EtcdError) else "etcd or an engine is too slow"
            log.warning("a once_per key could not be claimed", extra={"scope": event.scope, "cause": repr(error)})
            return once.refused(key, f"the key could not be claimed, because {why}: ask again under a new id")

    async def sweep(self) -> None:
        """Deletes the claims of effects that are void or forgotten, a 256th of them at a time."""
        while True:
            await asyncio.sleep(_SWEEP_EVERY)
            with suppress(EtcdError, Unavailable, Unanswered):
                await self.drop_unused(f"{random.randrange(256):02x}", now() - DAY)

    async def drop_unused(self, prefix: str, before: int) -> None:
        for item in (await self._etcd.list(CLAIMS + prefix)).items.values():
            await asyncio.sleep(0)
            claim = decode(item, Claim)
            if claim and claim.claimed_at < before and not self._holder(claim) and await self._is_free(claim):
                await self._etcd.commit({item.key: item.revision}, {item.key: None})

    async def _take(self, event: EffectEvent, key: str, spent_at: int) -> Validation:
        place = CLAIMS + sha256(f"{event.scope}\0{key}".encode()).hexdigest()
        item: Item | None = None  # Most keys are new, and then one transaction is all it takes.
        while True:
            last = decode(item, Claim)
            if item and last is None:
                return once.refused(key, f"its claim in etcd is damaged: delete {self._etcd.root}{place}")
            if last and (last.run, last.effect) != (event.run, event.effect) and not await self._is_free(last):
                if verdict := self._holder(last):
                    return verdict
                await asyncio.sleep(0.05)  # Its event is on its way to the log, or its API has died.
            else:
                # It must be later than those before it, even if they came from an API whose clock is ahead.
                latest = max(spent_at, last.claimed_at if last else 0)
                claimed_at = max(now(), self._clock(event.scope, event.run), latest + 1)
                claim = Claim(scope=event.scope, key=key, run=event.run, effect=event.effect, claimed_at=claimed_at)
                if await self._etcd.commit({place: item.revision if item else 0}, {place: encode(claim)}):
                    return once.granted(key, claimed_at)
            item = await self._etcd.get(place)

    async def _is_free(self, claim: Claim) -> bool:
        # The clock is read first, so that the effect is seen as it was at that time or later.
        clock = self._clock(claim.scope, claim.run)
        await self._catch_up(claim.scope, claim.run)
        data = self._view.stored_effect(claim.scope, claim.run, claim.effect)
        return once.is_spent(claim.claimed_at, data, clock) and not (data and data.holds(claim.key))

    async def _held(self, scope: str, key: str, run: str, effect: str) -> Validation | None:
        data = self._view.stored_effect(scope, run, effect)
        if data and data.status != "confirmed":
            await self._catch_up(scope, run)  # Another API may just have heard that it was not committed.
        return self._holder(Claim(scope=scope, key=key, run=run, effect=effect, claimed_at=0))

    def _holder(self, claim: Claim) -> Validation | None:
        data = self._view.stored_effect(claim.scope, claim.run, claim.effect)
        return once.held(claim.key, claim.run, claim.effect, data) if data and data.holds(claim.key) else None
