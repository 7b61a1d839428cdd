"""Printing figures as they come."""

from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.measure import percentile, ratio

US = "keystate"


def heading(text: str) -> None:
    print(f"\n  {text}", flush=True)


def row(what: str, figure: str, remark: str = "") -> None:
    print(f"    {what:<44}{figure:>16}   {remark}".rstrip(), flush=True)


def speeds(events: int, seconds: Mapping[str, Sequence[float]]) -> None:
    """`seconds` has the CPU time that each side took, turn by turn."""
    for name, taken in seconds.items():
        remark = "" if name == US else f"; keystate has {ratio(taken, seconds[US])} times its speed"
        row(name, f"{events / median(taken):,.0f}", f"events a CPU second{remark}")


def delays(name: str, seconds: Sequence[float], remark: str = "") -> None:
    middle, tail = (percentile(seconds, share) * 1000 for share in (0.5, 0.99))
    row(name, f"{tail:,.2f} ms", f"p99 of {len(seconds):,}; p50 {middle:,.2f} ms{remark and '; '}{remark}")


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.1f}"
