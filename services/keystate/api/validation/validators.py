"""Runs the validators that an edge or an effect names, side by side, each within its time-out."""

import asyncio
import time
from typing import Any

import msgspec

from keystate.api.clock import now
from keystate.api.ports import Batch
from keystate.api.validation.opa import Opa
from keystate.api.validation.plugins import Plugins
from keystate.api.validation.verdicts import Unjudged, reason_of
from keystate.history.view import View
from keystate.messages.events import EffectEvent, GateEvent, HandoffEvent, StartEvent, Validation
from keystate.messages.times import SECOND, format_duration
from keystate.rules.model import Scope, Validator

VIEW_LAG = 2.0
"""Seconds to wait for a `start` that was accepted a moment ago to show in the view."""


class Validators:
    def __init__(self, view: View, plugins: Plugins, opa: Opa) -> None:
        self._view = view
        self._plugins = plugins
        self._opa = opa

    async def check(self, event: GateEvent, scope: Scope, batch: Batch) -> tuple[Validation, ...]:
        if not isinstance(event, HandoffEvent | EffectEvent) or not (validators := _named_for(event, scope)):
            return ()
        invariants = await self._invariants(event, batch) if scope.invariants else None
        request = msgspec.json.encode(_request(event, invariants or {}))
        verdicts = await asyncio.gather(*(self._ask(validator, request) for validator in validators))
        # The engine refuses a verdict that was given on other invariants than those it has pinned.
        return tuple(
            Validation(validator=validator.name, passed=reason is None, reason=reason, invariants=invariants)
            for validator, reason in zip(validators, verdicts, strict=True)
        )

    async def _ask(self, validator: Validator, request: bytes) -> str | None:
        seconds = validator.timeout / SECOND
        try:
            worker = None if validator.kind == "opa" else await self._plugins.worker(validator.reference)
            async with asyncio.timeout(seconds):
                if worker is None:
                    return reason_of(await self._opa.ask(validator.reference, request))
                return await worker.ask(validator.kind, seconds, request)
        except TimeoutError:
            return f"it gave no answer within {format_duration(validator.timeout)}"
        except Unjudged as error:
            return str(error)

    async def _invariants(self, event: GateEvent, batch: Batch) -> dict[str, Any]:
        deadline = time.monotonic() + VIEW_LAG
        while True:
            standing = self._view.standing(event.scope, event.run, now())
            if standing is not None and standing.invariants and standing.status != "ended":
                return standing.invariants
            for entry in batch.entries:
                if isinstance(entry, StartEvent) and (entry.scope, entry.run) == (event.scope, event.run):
                    return entry.invariants or {}
            if time.monotonic() > deadline:
                return {}
            await asyncio.sleep(0.01)


def _named_for(event: HandoffEvent | EffectEvent, scope: Scope) -> tuple[Validator, ...]:
    if isinstance(event, HandoffEvent):
        return edge.validators if (edge := scope.edges.get(event.edge)) else ()
    effect = scope.effects.get(event.name or "")
    return effect.validators if effect and event.status == "planned" else ()


def _request(event: HandoffEvent | EffectEvent, invariants: dict[str, Any]) -> dict[str, Any]:
    request: dict[str, Any] = {"scope": event.scope, "run": event.run, "agent": event.agent, "invariants": invariants}
    if isinstance(event, HandoffEvent):
        return request | {
            "type": "handoff",
            "edge": event.edge,
            "payload": event.payload,
            "context": event.context or {},
            "contract_version": event.contract_version,
        }
    return request | {
        "type": "effect",
        "effect": event.effect,
        "name": event.name,
        "intent": None if event.intent is msgspec.UNSET else event.intent,
        "evidence": event.evidence,
    }
