"""Starting a server, waiting for it and stopping it."""

import atexit
import http.client
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

LOOPBACK = "127.0.0.1"
START_WITHIN = 150
STOP_WITHIN = 30

_reservations: list[socket.socket] = []
_dice = random.SystemRandom()


class ServerError(Exception):
    """A server did not come up. The text ends with its log."""


def free_port() -> int:
    """A port that stays ours while its server is down.

    It lies below the range that the kernel hands to clients, and the UDP port of the same number is held until this
    process ends, which keeps parallel test runs from choosing it too.
    """
    while True:
        port = _dice.randrange(15_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((LOOPBACK, port))
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        atexit.register(reservation.close)
        return port


def answers(port: int, path: str) -> bool:
    """Whether a GET on loopback succeeds."""
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status < 300
    except (OSError, http.client.HTTPException):
        return False


class Server:
    """One or more processes that start and stop together. Their data outlives a stop, and so do their ports."""

    processes: Sequence["Process"]

    def start(self) -> Self:
        """Returns once it serves."""
        try:
            for process in self.processes:
                process.launch()
            for process in self.processes:
                process.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        for process in reversed(self.processes):
            process.end(signal.SIGTERM)

    def kill(self) -> None:
        for process in reversed(self.processes):
            process.end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Its connections stay open and nothing answers, as behind a broken network."""
        for process in self.processes:
            process.send(signal.SIGSTOP)

    def thaw(self) -> None:
        for process in self.processes:
            process.send(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()


class Process(Server):
    """A command whose output goes to `log`. `ready` is a test, or text that it prints once it serves."""

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        ready: Callable[[], bool] | str,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.command = list(command)
        self.log = log
        self.processes = [self]
        self.detached = False
        """If set, it outlives the program that starts it."""
        self._ready = ready
        self._environment = environment
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def output(self) -> str:
        """What it has printed since it was last started."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def launch(self) -> None:
        if self.pid:
            return
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                start_new_session=self.detached,
            )
        if not self.detached:
            atexit.register(self._child.kill)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_WITHIN
        while not (self._ready in self.output() if isinstance(self._ready, str) else self._ready()):
            if not self.pid or time.monotonic() > deadline:
                what = f"was not ready after {START_WITHIN} s" if self.pid else "ended as it started"
                last_words = "\n".join(self.output().splitlines()[-25:])
                raise ServerError(f"{self.log.stem} {what}. {self.log} ends with:\n{last_words}")
            time.sleep(0.05)

    def send(self, number: signal.Signals) -> None:
        if self._child:
            self._child.send_signal(number)

    def end(self, number: signal.Signals) -> None:
        if self._child is None:
            return
        self.send(number)
        self.send(signal.SIGCONT)
        try:
            self._child.wait(STOP_WITHIN)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
