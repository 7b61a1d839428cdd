"""Says which extra an adapter needs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"This adapter needs keystate's {extra!r} extra: {error}", name=error.name) from error
