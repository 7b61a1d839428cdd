"""`keystate demo`."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Annotated, NoReturn

import typer

from keystate.cli.demo.observer import observing
from keystate.cli.demo.server import RULES, await_scope, own_server
from keystate.cli.demo.show import Show
from keystate.cli.errors import CannotRun

app = typer.Typer(add_completion=False)


@app.command()
def demo(
    leave: Annotated[bool, typer.Option("--exit", help="End after the four runs, instead of staying up.")] = False,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the history in this folder.")] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The server's port. By default 8470, or another if that is busy."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            help="Run only the agents and their observer, against this server or cluster. It needs the demo's rules."
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(envvar="KEYSTATE_PUBLIC_URL", help="With --url: the console's address as a browser reaches it."),
    ] = None,
    no_observer: Annotated[
        bool, typer.Option("--no-observer", help="With --url: the outline's observer runs in a process of its own.")
    ] = False,
    print_rules: Annotated[bool, typer.Option("--print-rules", help="Print the demo's scope file and stop.")] = False,
) -> None:
    """Watch scripted agents be retried, downgraded and taken over by a real server."""
    if print_rules:
        print(RULES.read_text(encoding="utf-8"), end="")
        return
    if url and (data or port is not None):
        raise CannotRun("--data and --port are for the demo's own server, and with --url there is none. Leave them out")
    signal.signal(signal.SIGTERM, _interrupt)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, _interrupt)
    show = None
    try:
        with ExitStack() as stack:
            address = (url or stack.enter_context(own_server(data, port))).rstrip("/")
            await_scope(address, os.environ.get("KEYSTATE_TOKEN"))
            if not (url and no_observer):
                stack.enter_context(observing(address))
            show = stack.enter_context(Show(address, public_url.rstrip("/") if url and public_url else address))
            show.play(stay=not leave)
    except KeyboardInterrupt:
        if leave:
            raise
    if show:
        show.farewell(data)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    """However it is told to stop, the demo takes its server with it."""
    raise KeyboardInterrupt
