"""Instants and durations. Inside keystate both are whole milliseconds; instants count from the Unix epoch."""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_INSTANT = 253_402_300_799_999  # The end of the year 9999.
_LONGEST = 100 * 365 * DAY
_LONGEST_TEXT = 100  # The patterns below take quadratic time on a long run of digits.
_SECONDS = [f"{count:02d}" for count in range(60)]
_MILLISECONDS = [f".{count:03d}Z" for count in range(SECOND)]
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_READ_UNITS = {**_UNITS, "w": 7 * DAY}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[wdhms]) ?", re.ASCII)
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE]\+?\d{1,2})?", re.ASCII)
_DAY_OR_MONTH_FIRST = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b")


def parse_duration(given: object) -> int:
    """Reads `250ms`, `1h30m`, `7d` or a number of seconds. A `ValueError` says how to write one."""
    length: float | None = None
    if isinstance(given, int | float) and not isinstance(given, bool):
        length = given * SECOND
    elif isinstance(given, str) and len(given) <= _LONGEST_TEXT:
        text = given.strip()
        if _NUMBER.fullmatch(text):
            length = float(text) * SECOND
        elif text and not _PART.sub("", text):
            length = sum(float(count) * _READ_UNITS[unit] for count, unit in _PART.findall(text))
    if length is None or not 0 <= length <= _LONGEST:
        raise ValueError(
            f"{_quoted(given)} is not a duration. Write it like 250ms, 30s, 10m, 1h30m or 7d, "
            "or as a number of seconds, up to 100 years"
        )
    return round(length)


def format_duration(length: int) -> str:
    """Writes a duration the way a scope file would: `1h30m`."""
    parts = []
    for unit, size in _UNITS.items():
        count, length = divmod(length, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def parse_time(given: object) -> int:
    """Reads RFC 3339 (no zone means UTC) or an epoch number. A `ValueError` says how to write one."""
    instant: int | None = None
    if isinstance(given, str):
        instant = _from_text(given.strip()) if len(given) <= _LONGEST_TEXT else None
    elif isinstance(given, datetime):
        instant = from_datetime(given)
    elif isinstance(given, int | float) and not isinstance(given, bool):
        instant = _from_epoch(given)
    if instant is None or not 0 <= instant <= _LAST_INSTANT:
        raise ValueError(
            f"{_quoted(given)} is not a time from 1970 on. Write it like 2026-03-01T10:04:00Z, "
            "or as epoch seconds, ms, µs or ns"
        )
    return instant


def from_datetime(moment: datetime) -> int:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MILLISECOND


def format_time(instant: int) -> str:
    """Writes `2026-03-01T10:04:00.000Z`."""
    minutes, rest = divmod(instant if instant < _LAST_INSTANT else _LAST_INSTANT, MINUTE)
    return f"{_minute(minutes)}{_SECONDS[rest // SECOND]}{_MILLISECONDS[rest % SECOND]}"


@lru_cache(maxsize=1024)
def _minute(minutes: int) -> str:
    return (_EPOCH + timedelta(minutes=minutes)).isoformat()[:17]


def _from_text(text: str) -> int | None:
    if _NUMBER.fullmatch(text):
        return _from_epoch(int(text) if text.isdigit() else float(text))
    try:
        return from_datetime(datetime.fromisoformat(text.upper().removesuffix("UTC").rstrip()))
    except (ValueError, OverflowError):
        if _DAY_OR_MONTH_FIRST.match(text):
            raise ValueError(
                f"{_quoted(text)} is ambiguous: the day or the month could come first. "
                "Put the year first, as in 2026-03-01T10:04:00Z"
            ) from None
        return None


def _from_epoch(number: float) -> int | None:
    """Tells the unit by size: as seconds, 10^11 would be in the year 5138, and as milliseconds it is in 1973."""
    if isinstance(number, float) and not math.isfinite(number):
        return None
    if number < 1e11:
        return int(round(number * SECOND, 3))
    if number < 1e14:
        return int(number)
    return int(number // 1000) if number < 1e17 else int(number // 1_000_000)


def _quoted(given: object) -> str:
    text = repr(given)
    return text if len(text) <= 60 else f"{text[:59]}…"
