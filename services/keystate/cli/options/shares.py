"""Reads the shares and the NAME=VALUE pairs that options take."""

import math

from keystate.cli.errors import CannotRun


def read_share(flag: str, given: str) -> float:
    """`0.95` or `95%`."""
    try:
        share = round(float(given.removesuffix("%")) / 100, 14) if given.endswith("%") else float(given)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise CannotRun(f"{flag}: {given!r} is not a share. Write it from 0 to 1, like 0.95, or like 95%")
    return share


def read_pair(flag: str, given: str, example: str) -> tuple[str, str]:
    name, sign, value = given.partition("=")
    if not (name and sign):
        raise CannotRun(f"{flag}: {given!r} needs a name and a value. Write it like {flag} {example}")
    return name, value
