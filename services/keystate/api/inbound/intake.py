"""The one way in for events, whatever their wire format: authorise, check, append."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from keystate.api.access.callers import ANYONE, Caller
from keystate.api.answers import Receipt, RejectedEvent
from keystate.api.ports import Backend, Batch
from keystate.collector.events.parse import Unreadable, decode_event, rejection
from keystate.collector.events.quick import quick_events
from keystate.messages.events import Event, GateEvent, StateEvent
from keystate.messages.limits import Limits
from keystate.messages.log import Rejection

_CHECKED_AT_ONCE = 32
_IF_CLOUDEVENT = "A CloudEvent needs the Content-Type application/cloudevents+json"


def read_batch(parts: Sequence[bytes], where: str, limits: Limits) -> Batch:
    """Takes each event as JSON. One that cannot be read becomes its rejection."""
    quick = quick_events(parts, limits)
    entries = [event or _read(parts, index, where, limits) for index, event in enumerate(quick)]
    return Batch(where, entries, parts)


def _read(parts: Sequence[bytes], index: int, where: str, limits: Limits) -> Event | Rejection:
    part = parts[index]
    try:
        return decode_event(part, limits)
    except Unreadable as error:
        reason = f"{error}. {_IF_CLOUDEVENT}" if b'"specversion"' in part else str(error)
        return rejection(part, reason, where=f"{where}, index {index}", limits=limits)


async def take(backend: Backend, caller: Caller, batch: Batch, *, wait: bool = False) -> Receipt:
    """Returns once the batch is durable, rejections included. Raises `ApiError`, `Unavailable` or `Unanswered`."""
    # A body can take a minute to arrive, and the token may have been revoked since its head did.
    backend.sign_in.confirm(caller, events=len(batch.entries))
    if caller is not ANYONE:
        _authorise(caller, batch)
    if backend.checks:
        await _check_gates(backend, batch)
    if wait and backend.freshness:
        await backend.freshness.records()
    records = await backend.sink.submit(batch, wait=wait)
    rejected = [
        RejectedEvent(index=index, reason=entry.reason)
        for index, entry in enumerate(batch.entries)
        if type(entry) is Rejection
    ]
    accepted = len(batch.entries) - len(rejected)
    backend.taken["accepted"] += accepted
    backend.taken["rejected"] += len(rejected)
    return Receipt(accepted=accepted, rejected=rejected, records=records if wait else None)


def _authorise(caller: Caller, batch: Batch) -> None:
    for index, entry in enumerate(batch.entries):
        if not isinstance(entry, Rejection):
            admitted = caller.admit(entry)
            batch.entries[index] = batch.rejection(index, admitted, entry) if isinstance(admitted, str) else admitted


async def _check_gates(backend: Backend, batch: Batch) -> None:
    gates = [
        (index, entry)
        for index, entry in enumerate(batch.entries)
        if type(entry) is not StateEvent and isinstance(entry, GateEvent)
    ]
    if gates and backend.freshness:
        await backend.freshness.records()  # The checks count a reviewer's decisions in the view.
    if len(gates) == 1:
        await _check(backend, *gates[0], batch)
        return
    for start in range(0, len(gates), _CHECKED_AT_ONCE):
        await asyncio.gather(*(_check(backend, *gate, batch) for gate in gates[start : start + _CHECKED_AT_ONCE]))


async def _check(backend: Backend, index: int, event: GateEvent, batch: Batch) -> None:
    if scope := backend.sink.scopes.get(event.scope):
        for check in backend.checks:
            if verdicts := await check(event, scope, batch):
                event = batch.entries[index] = replace(event, validations=(*event.validations, *verdicts))
