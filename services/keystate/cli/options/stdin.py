"""Standard input, where a command has several places that could take it."""

from collections.abc import Sequence
from pathlib import Path

from keystate.cli.errors import CannotRun
from keystate.registry.text import STDIN


def refuse_stdin_twice(*places: Sequence[Path] | None) -> None:
    """The second reader would find it empty, and say that there are no events or no rules."""
    if sum(STDIN in (paths or ()) for paths in places) > 1:
        raise CannotRun("Standard input can be read only once. Give '-' for one input, and name a file for the other")
