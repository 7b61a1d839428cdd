"""The demo's outline judge: a real observer, which reads each outline from the server's stream."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from keystate.cli.demo.server import SCOPE
from keystate.observers import Seen, observer
from keystate.observers.definition import CannotObserve
from keystate.observers.live import Observing
from keystate.observers.positions import Positions
from keystate.sdk.transport.http import HttpLink

UNOBSERVED = threading.Event()
"""Set if the server's rules or the demo's token do not allow an observer. The agents then report its score."""


@observer(SCOPE, state="outline_quality", agent="outline_observer")
def outline_quality(seen: Seen) -> float:
    """An opening and an ending count a fifth each, and the rest is the share of the sections that have a source."""
    outline = seen.payload
    sourced = sum(bool(section["sources"]) for section in outline["sections"]) / len(outline["sections"])
    return round(0.2 * bool(outline["opening"]) + 0.2 * bool(outline["ending"]) + 0.6 * sourced, 2)


@contextmanager
def observing(url: str) -> Iterator[None]:
    with ExitStack() as stack:
        link = stack.enter_context(closing(HttpLink(url, os.environ.get("KEYSTATE_TOKEN"), None)))
        try:
            stack.enter_context(Observing([outline_quality], link, link, Positions()))
        except CannotObserve:
            UNOBSERVED.set()
        yield
