"""The embedded server's own settings."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from keystate.runtime.settings import Settings


def _paths(given: object) -> object:
    return [path for path in given.split(os.pathsep) if path] if isinstance(given, str) else given


class EmbeddedSettings(Settings):
    rules: Annotated[list[Path], BeforeValidator(_paths)]
    data: Path
