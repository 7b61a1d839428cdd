import gc
import io
import sys
from typing import NamedTuple

import pytest

from keystate.cli.main import main


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `keystate …` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    thresholds = gc.get_threshold()

    def command(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["keystate", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as finished:
            main()
        return Finished(finished.value.code or 0, *capsys.readouterr())

    yield command
    gc.set_threshold(*thresholds)
