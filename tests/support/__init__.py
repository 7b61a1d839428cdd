"""What several test modules share: real servers, processes and made-up runs."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_DATA = ROOT.parent / "shared" / "data"
