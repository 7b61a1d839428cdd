"""The server that the demo's agents talk to: a real `keystate serve` of its own, or one that is already there."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keystate.cli.errors import CannotRun
from keystate.sdk.transport.http import HttpLink
from keystate.sdk.transport.link import LinkError

RULES = Path(__file__).with_name("newsroom.yaml")
SCOPE = "newsroom"
_USUAL_PORT = 8470
_STARTUP = 60


@contextmanager
def own_server(data: Path | None, port: int | None) -> Iterator[str]:
    """Gives its address."""
    with tempfile.TemporaryDirectory(prefix="keystate-demo-") as scratch:
        log = Path(scratch, "server.log")
        command = [sys.executable, "-m", "keystate", "serve", "--rules", str(RULES)]
        command += ["--data", str(data or Path(scratch, "data")), "--port", str(_free() if port is None else port)]
        # On an old --data folder the server has been blind, and the usual grace would hold back every policy.
        command += ["--grace", "1ms"]
        # The user's own settings could route the made-up takeover to a real pager.
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("KEYSTATE_")}
        with (
            log.open("wb") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True) as server,
        ):
            try:
                greeting = server.stdout.readline() if server.stdout else ""
                if "http://" not in greeting:
                    last_words = log.read_text(errors="replace").strip().splitlines()[-5:]
                    raise CannotRun("\n".join(["The demo's server did not start:", *last_words]))
                yield greeting[greeting.index("http://") :].split()[0]
            finally:
                _stop(server)


def await_scope(url: str, token: str | None) -> None:
    """A cluster that is started together with the demo takes a while to answer, and to get its rules."""
    try:
        link = HttpLink(url, token, None)
    except ValueError as error:
        raise CannotRun(str(error).replace("`url` or KEYSTATE_URL", "--url").replace("`token` or ", "")) from None
    deadline, told = time.monotonic() + _STARTUP, False
    while True:
        try:
            link.probe(SCOPE)
            return link.close()
        except LinkError as error:
            problem = str(error)
            if error.status == 404:
                problem = (
                    f"{url} does not have the scope {SCOPE!r}. Write it with `keystate demo --print-rules > "
                    f"{RULES.name}`, then put that among a server's rules, or `keystate rules push` it to a cluster"
                )
            if time.monotonic() > deadline or not (error.passing or error.status == 404):
                raise CannotRun(problem) from None
        if not told:
            print(f"Waiting up to {_STARTUP} s: {problem}", file=sys.stderr, flush=True)
            told = True
        time.sleep(0.5)


def _free() -> int:
    """The usual port if it can be had, else 0, which lets the system choose."""
    try:
        with socket.create_server(("127.0.0.1", _USUAL_PORT)):
            return _USUAL_PORT
    except OSError:
        return 0


def _stop(server: subprocess.Popen[str]) -> None:
    server.terminate()
    try:
        server.wait(10)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        server.kill()
