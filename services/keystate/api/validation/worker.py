"""The server's end of a validator's process.

On a thread of the server, a validator that loops would take Python's global lock from every other request for good.
"""

import asyncio
import itertools
import logging
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import EntryPoint

import msgspec

from keystate.api.validation import child_process
from keystate.api.validation.verdicts import Unjudged
from keystate.messages.threads import in_daemon_thread

log = logging.getLogger("keystate.validators")

LOADING = 5.0
"""Seconds from its start in which the wait for it does not count towards a call's time-out."""
MOST_HANGING = 32


class Worker:
    """Use it only on the event loop. Once a call has hung for `patience` seconds it is `retired`, and then killed."""

    def __init__(self, point: EntryPoint, patience: float) -> None:
        self.retired = False
        self._point = point
        self._patience = patience
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[str | None]] = {}
        self._hanging: dict[int, asyncio.TimerHandle] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._settled = asyncio.Event()
        self._loaded_by = asyncio.get_running_loop().time() + LOADING
        self._life = asyncio.create_task(self._live())

    async def load(self) -> None:
        if not self._settled.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._loaded_by):
                    await self._settled.wait()

    async def ask(self, kind: str, seconds: float, request: bytes) -> str | None:
        """Why the gate must refuse, if so. The caller keeps the time."""
        await self._settled.wait()
        if self._writer is None:
            raise Unjudged("its process has ended. The server's log says why")
        if len(self._hanging) >= MOST_HANGING:
            raise Unjudged(f"{MOST_HANGING} earlier calls of it are still hanging")
        number, loop = next(self._numbers), asyncio.get_running_loop()
        reply: asyncio.Future[str | None] = loop.create_future()
        self._awaited[number] = reply
        self._writer.write(msgspec.json.encode(child_process.Call(number, kind, seconds, msgspec.Raw(request))) + b"\n")
        try:
            return await reply
        finally:
            if self._awaited.pop(number, None) is not None:
                self._hanging[number] = loop.call_later(self._patience, self._retire)
            self._end_if_retired()

    def _retire(self) -> None:
        if not self.retired:
            log.error("A call of validator %s does not return, so its process is replaced.", self._point.name)
        self.retired = True
        self._end_if_retired()

    def _end_if_retired(self) -> None:
        if self.retired and not self._awaited and self._writer is not None:
            self._life.cancel()

    async def _live(self) -> None:
        process = None
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                reader, writer = await asyncio.open_connection(sock=ours)
                try:
                    process = _start(self._point, theirs.fileno())
                    theirs.close()
                    await self._listen(reader, writer)
                finally:
                    writer.transport.abort()
            log.error("The process of validator %s has ended. The next call starts another.", self._point.name)
        except OSError as error:
            log.error("The process of validator %s has failed: %s.", self._point.name, error.strerror)
        finally:
            self._close()
            if process is not None:
                process.kill()
                await in_daemon_thread(process.wait)

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if await reader.readline():
            self._writer = writer
            self._settled.set()
        while (line := await reader.readline()).endswith(b"\n"):
            reply = msgspec.json.decode(line, type=child_process.Reply)
            if reply.raised_at:
                log.error("Validator %s: %s in %s.", self._point.name, reply.reason, reply.raised_at)
            if timer := self._hanging.pop(reply.number, None):
                timer.cancel()
            if (awaited := self._awaited.pop(reply.number, None)) and not awaited.done():
                awaited.set_result(reply.reason)

    def _close(self) -> None:
        self.retired, self._writer = True, None
        self._settled.set()
        for timer in self._hanging.values():
            timer.cancel()
        while self._awaited:
            if not (awaited := self._awaited.popitem()[1]).done():
                awaited.set_result("its process ended before it answered")


def _start(point: EntryPoint, descriptor: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-u", "-m", child_process.__name__, str(descriptor), point.value, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[descriptor])
