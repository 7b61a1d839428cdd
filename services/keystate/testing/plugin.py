"""The pytest plugin."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from keystate.testing.sandbox import Sandbox


@pytest.fixture
def keystate() -> Iterator["Sandbox"]:
    """keystate's real engine, in this process and on made-up time."""
    from keystate.testing.sandbox import Sandbox

    with Sandbox() as sandbox:
        yield sandbox
        # Reporting never raises, so a misspelt state would otherwise pass for a test in which nothing went wrong.
        if reasons := sandbox.take_rejections():
            pytest.fail("keystate rejected events:\n" + "\n".join(reasons), pytrace=False)
