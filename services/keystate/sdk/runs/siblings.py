"""Which calls of tools run side by side, so that the success of one does not count as the recovery of another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


def new_group() -> str:
    return os.urandom(6).hex()


class Siblings:
    """The calls of a run, or those that one call makes. Those that begin before any of them fails share a group."""

    def __init__(self) -> None:
        self.group = new_group()

    def failed(self) -> None:
        self.group = new_group()


nested: ContextVar[Siblings | None] = ContextVar("keystate_siblings", default=None)


@contextmanager
def nesting() -> Iterator[None]:
    """A call that gets over the failure of one that it made has recovered, so the two are not siblings."""
    token = nested.set(Siblings())
    try:
        yield
    finally:
        nested.reset(token)
