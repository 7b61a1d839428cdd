"""Calls a registered function in a child process, which can be killed when the function hangs.

A thread would not do: none can be stopped, and a regular expression that backtracks keeps Python's global lock.
"""

import faulthandler
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from importlib.metadata import EntryPoint
from typing import Any

from keystate.messages.times import SECOND, parse_duration
from keystate.rules.expressions.operators import Meter, copied
from keystate.rules.model import FunctionHung

TIMEOUT = "KEYSTATE_FUNCTION_TIMEOUT"
_LOADING = 60.0
_MOST_HANGS, _WITHIN = 3, 60.0
"""After so many hangs in so many seconds, calls fail at once. Or else each of many runs would cost a time-out."""
_SLICES = 20


class FunctionProcess:
    def __init__(self, point: EntryPoint) -> None:
        """A `ValueError` says what is wrong with the setting."""
        try:
            self._limit = (parse_duration(os.environ.get(TIMEOUT) or "2s") or 1) / SECOND
        except ValueError as error:
            raise ValueError(f"{TIMEOUT}: {error}") from None
        self._point = point
        self._turn = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], socket.socket, int] | None = None
        self._hangs: deque[float] = deque(maxlen=_MOST_HANGS)

    def call(self, arguments: list[Any]) -> Any:
        """Null if it raises or gives what is not JSON. Raises `FunctionHung`."""
        with self._turn:
            if len(self._hangs) < _MOST_HANGS or time.monotonic() > self._hangs[0] + _WITHIN:
                try:
                    link = self._link()
                    link.sendall(json.dumps(arguments).encode() + b"\n")
                    return json.loads(_line(link, self._limit))
                except OSError:
                    self._stop()
                    self._hangs.append(time.monotonic())
                except BaseException:
                    self._stop()  # Its late answer must not pass for that of the next call.
                    raise
        # One text for a call that hung and for one that was not made, so that a replay gives the same record.
        raise FunctionHung(f"the function {self._point.name} hangs or crashes. Repair it, or raise {TIMEOUT}")

    def _link(self) -> socket.socket:
        if self._child and self._child[2] == os.getpid() and self._child[0].poll() is None:
            return self._child[1]
        self._stop()
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = (str(theirs.fileno()), self._point.value, str(self._limit), *sys.path)
            command = [sys.executable, "-P", "-m", __name__, *arguments]
            # What the function prints must not get among the records on standard output.
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[theirs.fileno()])
        self._child = child, ours, os.getpid()
        _line(ours, _LOADING)
        return ours

    def _stop(self) -> None:
        if self._child:
            (child, link, parent), self._child = self._child, None
            link.close()
            if parent == os.getpid():  # After a fork, the child is another process's.
                child.kill()
                child.wait()


def _line(link: socket.socket, seconds: float) -> bytes:
    """It waits in slices, so that a freeze of the whole machine uses up only one of them."""
    poll, line, slices = select.poll(), bytearray(), _SLICES
    poll.register(link, select.POLLIN)
    while not line.endswith(b"\n"):
        if poll.poll(seconds * 1000 / _SLICES):
            if not (chunk := link.recv(1 << 16)):
                raise ConnectionResetError
            line += chunk
        elif not (slices := slices - 1):
            raise TimeoutError
    return bytes(line)


def _serve(descriptor: str, reference: str, limit: str, *path: str) -> None:
    # Ctrl-C and a service manager signal the whole group, and the server still needs answers while it drains.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.path[:] = path
    function, link = EntryPoint("function", reference, "").load(), socket.socket(fileno=int(descriptor))
    with suppress(OSError):
        link.sendall(b"\n")
        for line in link.makefile("rb"):
            signal.alarm(int(float(limit) + _LOADING))  # It ends a hang that has outlived the server.
            try:
                result = copied(Meter(), function(*json.loads(line)))
            except (Exception, SystemExit):  # noqa: BLE001 - whatever fails in it could not be computed.
                result = None
            signal.alarm(0)
            link.sendall(json.dumps(result).encode() + b"\n")
    os._exit(0)  # Without waiting for any thread that the function has started.


if __name__ == "__main__":
    faulthandler.enable()
    _serve(*sys.argv[1:])
