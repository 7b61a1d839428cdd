"""Brings what was translated from another format to the one intake."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from keystate.api.access.guard import Access
from keystate.api.answers import Receipt, RejectedEvent
from keystate.api.errors import ApiError
from keystate.api.inbound.intake import take
from keystate.api.ports import Batch
from keystate.collector.errors import Unreadable
from keystate.collector.events.translation import TooMany, Translation
from keystate.messages.secrets import masked

_LARGE_BODY = 128 * 1024
# One at a time: more would be no faster, and each holds many times its size in memory.
_TRANSLATOR = ThreadPoolExecutor(1, "translator")


class Translated(NamedTuple):
    batch: Batch
    places: Sequence[int]
    """For each entry, the span, envelope or update of the request that it is from."""


async def translated(
    access: Access, where: str, body: bytes, translate: Callable[[bytes], Sequence[Translation]]
) -> Translated:
    """Raises `ApiError` if the body as a whole cannot be taken."""
    limits, body = access.backend.limits, masked(body)

    def read() -> Translated:
        found = translate(body)
        entries = [each.entry(f"{where}, index {index}", limits) for index, each in enumerate(found)]
        return Translated(Batch(where, entries, [each.kept for each in found]), [each.place for each in found])

    try:
        if len(body) <= _LARGE_BODY:
            return read()
        # Seconds of translating would hold up every gate and timer.
        return await asyncio.get_running_loop().run_in_executor(_TRANSLATOR, read)
    except TooMany as error:
        raise ApiError(413, str(error)) from None
    except Unreadable as error:
        # Exporters and brokers drop what is refused, so the operator's list of rejections may be its only trace.
        whole = Translation(0, {}, str(error), body).entry(where, limits)
        await take(access.backend, access.caller, Batch(where, [whole], [body]))
        raise ApiError(400, str(error)) from None


async def take_translated(access: Access, request: Translated, *, wait: bool = False) -> Receipt:
    """`take`, but `rejected` has each place of the request once, with its first reason."""
    if not request.places and not request.batch.span_counts:
        return Receipt(accepted=0, rejected=[], records=[] if wait else None)
    receipt = await take(access.backend, access.caller, request.batch, wait=wait)
    reasons = {request.places[each.index]: each.reason for each in reversed(receipt.rejected)}
    receipt.rejected = [RejectedEvent(index=place, reason=reasons[place]) for place in sorted(reasons)]
    return receipt
