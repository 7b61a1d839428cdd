"""Where the measured programs run: their variables, and the baselines' own virtual environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.workloads import ROOT

KEYSTATE = [sys.executable, "-m", "keystate"]

_BASELINES = ROOT / ".venv-bench"
_REQUIREMENTS = Path(__file__).parent / "baselines" / "requirements.txt"
_SKEWING = ("KEYSTATE_", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTHONDEVMODE")


def child_environment(**added: str) -> dict[str, str]:
    """Python's defaults, with cached bytecode, as an installed program would have."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_SKEWING)}
    return kept | {"PYTHONPYCACHEPREFIX": str(ROOT / ".cache" / "bytecode"), "PYTHONPATH": str(ROOT)} | added


def first_release() -> list[str] | None:
    """The command of commit c937323, on today's libraries. None in a clone that lacks that commit."""
    folder = ROOT / ".cache" / "first-release"
    if not (folder / "services").exists():
        if not shutil.which("git"):
            return None
        archive = subprocess.run(["git", "archive", "c937323", "services"], cwd=ROOT, capture_output=True, check=False)
        if archive.returncode:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder / 'services'}", *KEYSTATE]


def baseline_python() -> str:
    """The interpreter that has Bytewax and Quix Streams. They are installed at first use."""
    python, installed = _BASELINES / "bin" / "python", _BASELINES / "installed"
    if not installed.exists() or installed.read_text() != _REQUIREMENTS.read_text():
        print(f"    installing the baselines into {_BASELINES.name}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", _BASELINES], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", _REQUIREMENTS], check=True)
        installed.write_text(_REQUIREMENTS.read_text())
    return str(python)
