"""An effect's `max_per_hour`: how many decisions each reviewer may make. It spans runs, so no run can count it."""

import asyncio
import time
from dataclasses import dataclass

import msgspec

from keystate.api.clock import now
from keystate.api.ports import Batch
from keystate.history.view import View
from keystate.messages.events import ApprovalEvent, GateEvent, Validation
from keystate.messages.records import GateRecord
from keystate.messages.times import HOUR
from keystate.rules.model import Scope

PATIENCE = 2.0
"""Seconds to wait for decisions under way, where their answers settle whether there is room for this one."""
HELD_FOR = 600.0
"""Seconds after which a decision that was never answered, as its request failed, stops taking up room."""

_decode_gate = msgspec.json.Decoder(GateRecord).decode


@dataclass(slots=True)
class _UnderWay:
    """A reviewer's decision that has passed this check, and is not in the view yet."""

    name: str | None
    after: int
    """The run's `seq` before it."""
    expires: float = 0.0
    asked: int = 0


class ReviewLimit:
    def __init__(self, view: View) -> None:
        self._view = view
        self._under_way: dict[tuple[str, str, str, str], _UnderWay] = {}

    async def check(self, event: GateEvent, scope: Scope, _batch: Batch) -> tuple[Validation, ...]:
        if not isinstance(event, ApprovalEvent) or not event.agent:
            return ()
        limits = {
            name: effect.approval.max_per_hour
            for name, effect in scope.effects.items()
            if effect.approval and effect.approval.max_per_hour is not None
        }
        if not limits:
            return ()
        name = self._view.effect_name(event.scope, event.run, event.effect)
        # An effect that the view does not know yet may be of any kind, so all limits apply.
        limits = {each: limit for each, limit in limits.items() if name in (None, each)}
        if limits:
            reason = await self._admit(event, event.agent, name, limits)
            return (Validation(validator="max_per_hour", passed=reason is None, reason=reason),)
        return ()

    async def _admit(self, event: ApprovalEvent, reviewer: str, name: str | None, limits: dict[str, int]) -> str | None:
        key = (reviewer, event.scope, event.run, event.effect)
        deadline = time.monotonic() + PATIENCE
        while True:
            # Nothing is awaited between counting and taking a place, so two requests cannot both take the last one.
            self._forget_answered()
            made = {each: self._view.decisions(reviewer, now() - HOUR, event.scope, each) for each in limits}
            full = [each for each, limit in limits.items() if made[each] + self._others(key, each) >= limit]
            if not full:
                self._take_place(key, name)
                return None
            if any(made[each] >= limits[each] for each in full) or time.monotonic() > deadline:
                return (
                    f"{reviewer} has reached the limit of {limits[full[0]]} decisions an hour on {full[0]}. "
                    "Leave this one to another approver, or decide it later"
                )
            await asyncio.sleep(0.02)

    def _others(self, key: tuple[str, str, str, str], name: str) -> int:
        return sum(
            other[:2] == key[:2] and other != key and decision.name in (None, name)
            for other, decision in self._under_way.items()
        )

    def _take_place(self, key: tuple[str, str, str, str], name: str | None) -> None:
        if key not in self._under_way:
            standing = self._view.standing(key[1], key[2], now())
            self._under_way[key] = _UnderWay(name, standing.seq if standing else 0)
        self._under_way[key].asked += 1
        self._under_way[key].expires = time.monotonic() + HELD_FOR

    def _forget_answered(self) -> None:
        for key, decision in list(self._under_way.items()):
            reviewer, scope, run, effect = key
            gates = (_decode_gate(raw) for _, raw in self._view.records(scope, run, decision.after, 10_000, ["gate"]))
            answers = [gate for gate in gates if (gate.gate, gate.agent, gate.effect) == ("approval", reviewer, effect)]
            counted = any(answer.allowed and not answer.replayed for answer in answers)
            if counted or len(answers) >= decision.asked or decision.expires < time.monotonic():
                del self._under_way[key]
