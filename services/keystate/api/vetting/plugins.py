"""Validators that are Python: Pydantic models and functions that an installed package registers."""

import asyncio
import inspect
import logging
import threading
import traceback
from collections import defaultdict
from collections.abc import Awaitable
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError

from keystate.api.vetting.verdicts import Unjudged, objections_in
from keystate.executor.blocking import HANGING, BlockingCalls
from keystate.messages.times import SECOND
from keystate.rules.model import Validator

log = logging.getLogger("keystate.validators")

ENTRY_POINTS = "keystate.validators"


class Plugins:
    def __init__(self) -> None:
        self._points: dict[str, list[EntryPoint]] = {}
        for point in entry_points(group=ENTRY_POINTS):
            self._points.setdefault(point.name, []).append(point)
        self._calls: defaultdict[str, BlockingCalls] = defaultdict(BlockingCalls)
        if self._points:
            threading.Thread(target=self._import_all, daemon=True).start()

    async def ask(self, validator: Validator, request: bytes) -> list[str]:
        """Runs it on a thread of its own, so that the caller's time-out holds even if it blocks."""
        name = validator.reference
        points = self._points.get(name, [])
        if not points:
            raise Unjudged(f"no package on the server registers it under the entry point group {ENTRY_POINTS}")
        if len({point.value for point in points}) > 1:
            raise Unjudged("several packages on the server register this name. Remove all but one")
        if self._calls[name].exhausted:
            raise Unjudged(HANGING)
        return await self._calls[name].call(lambda: _judge(points[0], validator, request))

    def _import_all(self) -> None:
        """Ahead of the first call, whose time-out a slow import would use up. A failure shows when it is called."""
        for points in self._points.values():
            with suppress(BaseException):
                points[0].load()


def _judge(point: EntryPoint, validator: Validator, encoded: bytes) -> list[str]:
    # Each gets its own copy, so none can change the event that is logged.
    request = msgspec.json.decode(encoded)
    try:
        target = point.load()
        is_model = isinstance(target, type) and issubclass(target, BaseModel)
        if is_model != (validator.kind == "model") or not callable(target):
            raise Unjudged(f"what is registered under this name is not a {validator.kind}")
        if is_model:
            return _misfits(target, request)
        answer = target(request)
        return objections_in(asyncio.run(_within(answer, validator)) if inspect.isawaitable(answer) else answer)
    except Unjudged:
        raise
    except BaseException as error:  # noqa: BLE001 - even `sys.exit` in a validator must only refuse.
        # An exception's text can quote a password, so only its type and place are told.
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.error("Validator %s raised %s at %s:%s.", point.name, type(error).__name__, place.filename, place.lineno)
        raise Unjudged(f"it raised {type(error).__name__}") from None


async def _within(answer: Awaitable[Any], validator: Validator) -> Any:
    return await asyncio.wait_for(answer, validator.timeout / SECOND)


def _misfits(model: type[BaseModel], request: dict[str, Any]) -> list[str]:
    subject = "payload" if request["type"] == "handoff" else "intent"
    try:
        model.model_validate_json(msgspec.json.encode(request[subject]), context=request)
    except ValidationError as error:
        return [f"{'.'.join(map(str, (subject, *each['loc'])))}: {each['msg']}" for each in error.errors()]
    return []
