import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from keystate.cli.output.streams import guarded_streams
with guarded_streams():
    print("caf\\xe9" * {})
"""


def run(times, **options):
    return subprocess.run([sys.executable, "-c", PROGRAM.format(times)], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("times", [1, 100_000], ids=["buffered", "written"])
def test_a_full_disk_is_named(times):
    with Path("/dev/full").open("w") as full:
        assert "CannotRun: Cannot write the output: No space left" in run(times, stdout=full).stderr


def test_text_that_the_locale_cannot_encode_is_escaped():
    assert run(1, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout == "caf\\xe9\n"
