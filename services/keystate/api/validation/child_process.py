"""The process in which one Python validator runs. A gate waits for it to start, so it imports little."""

import asyncio
import faulthandler
import inspect
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from importlib.metadata import EntryPoint
from typing import Any

import msgspec
from msgspec import Raw, Struct

from keystate.api.validation.verdicts import Unjudged, objections_in, reason_of

ENTRY_POINTS = "keystate.validators"
LONGEST_FREEZE = 120.0


class Call(Struct):
    number: int
    kind: str
    seconds: float
    request: Raw


class Reply(Struct):
    number: int
    reason: str | None
    """Why the gate must refuse; None if it passed."""
    raised_at: str | None = None


def serve(point: EntryPoint, link: socket.socket) -> None:
    """Sends an empty line once the validator is loaded, and then a line of JSON for each that comes."""
    with suppress(BaseException):  # A failure shows when it is called.
        point.load()
    link.sendall(b"\n")
    turn = threading.Lock()

    def answer(call: Call) -> None:
        reply = msgspec.json.encode(_reply(point, call))
        with turn, suppress(OSError):
            link.sendall(reply + b"\n")

    for line in link.makefile("rb"):
        threading.Thread(target=answer, args=(msgspec.json.decode(line, type=Call),), daemon=True).start()


def _reply(point: EntryPoint, call: Call) -> Reply:
    try:
        return Reply(call.number, reason_of(_judge(point.load(), call)))
    except Unjudged as error:
        return Reply(call.number, str(error))
    except BaseException as error:  # noqa: BLE001 - even `sys.exit` in a validator must only refuse.
        # An exception's text can quote a password, so only its type and place are told.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Reply(call.number, f"it raised {type(error).__name__}", f"{place.filename!a}, line {place.lineno}")


def _judge(target: Any, call: Call) -> list[str]:
    request = msgspec.json.decode(call.request)
    # Whoever has a model has imported Pydantic, and a function need not wait for that.
    pydantic = sys.modules.get("pydantic")
    is_model = pydantic is not None and isinstance(target, type) and issubclass(target, pydantic.BaseModel)
    if is_model != (call.kind == "model") or not callable(target):
        raise Unjudged(f"what is registered under this name is not a {call.kind}")
    if is_model:
        return _misfits(target, request)
    answer = target(request)
    return objections_in(asyncio.run(_within(answer, call.seconds)) if inspect.isawaitable(answer) else answer)


async def _within(answer: Awaitable[Any], seconds: float) -> Any:
    return await asyncio.wait_for(answer, seconds)


def _misfits(model: Any, request: dict[str, Any]) -> list[str]:
    from pydantic import ValidationError

    subject = "payload" if request["type"] == "handoff" else "intent"
    try:
        model.model_validate_json(msgspec.json.encode(request[subject]), context=request)
    except ValidationError as error:
        return [f"{'.'.join(map(str, (subject, *each['loc'])))}: {each['msg']}" for each in error.errors()]
    return []


def _exit_if_frozen() -> None:
    """Native code that keeps the global lock would never let this process notice that its server is gone."""
    while True:
        faulthandler.dump_traceback_later(LONGEST_FREEZE, exit=True)
        time.sleep(LONGEST_FREEZE / 10)


def main(descriptor: str, reference: str, *path: str) -> None:
    # Ctrl-C and a service manager signal the whole group, and the server still needs answers while it drains.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_if_frozen, daemon=True).start()
    sys.path[:] = path
    link = socket.socket(fileno=int(descriptor))
    link.set_inheritable(False)
    with suppress(OSError, msgspec.DecodeError):  # The server is gone, perhaps in the middle of a line.
        serve(EntryPoint("validator", reference, ENTRY_POINTS), link)
    os._exit(0)  # Without waiting for any thread that the validator has started.


if __name__ == "__main__":
    main(*sys.argv[1:])
