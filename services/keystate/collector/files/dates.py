"""The times of a table, as spreadsheets write them → text that `parse_time` reads."""

import re
from collections.abc import Iterable

from keystate.collector.errors import Unreadable, shown

_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[/.-](?P<first>\d\d?)[/.-](?P<second>\d\d?)(?!\d)", re.ASCII)
_YEAR_LAST = re.compile(r"(?P<first>\d\d?)[/.-](?P<second>\d\d?)[/.-](?P<year>\d{4})(?!\d)", re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d(?!:))(?!\d)"
_NAMED_MONTH = [
    re.compile(_WEEKDAY + "[ ,./-]+".join(parts), re.ASCII | re.IGNORECASE)
    for parts in ((_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR), (r"(?P<year>\d{4})", _MONTH, _DAY))
]
_CLOCK = re.compile(r"(?:,? at |[T ,:]+)(\d\d?)(:[\d:.,]+)(?:[ \u202f]?([AP])M\b)?", re.ASCII | re.IGNORECASE)
_ROUNDED_EPOCH = re.compile(r"\d[.,]\d{1,8}[eE]\+?(?:0?9|1\d)", re.ASCII)


def is_date(text: str) -> bool:
    return bool(_YEAR_FIRST.match(_with_month_as_number(text)) or _YEAR_LAST.match(text))


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """What all telling dates among these cells say, such as 25/03/2026, if they agree."""
    found = set()
    for date in filter(None, map(_YEAR_LAST.match, cells)):
        first, second = int(date["first"]), int(date["second"])
        if (first > 12) != (second > 12):
            found.add(first > 12)
    return found.pop() if len(found) == 1 else None


def plain_time(name: str, text: str, day_first: bool | None) -> str:
    """What is not understood is passed on as it is, to be refused in its own words."""
    if _ROUNDED_EPOCH.fullmatch(text):
        raise Unreadable(f"'{name}' is {shown(text)}: a spreadsheet has rounded it. Format the column as text")
    text = _with_month_as_number(text)
    if date := _YEAR_FIRST.match(text):
        month, day = date["first"], date["second"]
    elif day_first is not None and (date := _YEAR_LAST.match(text)):
        month, day = (date["second"], date["first"]) if day_first else (date["first"], date["second"])
        if int(month) > 12:
            return text
    else:
        return text.replace(",", ".") if text.count(",") == 1 else text
    return f"{date['year']}-{month:0>2}-{day:0>2}{_clock(text[date.end() :])}"


def _with_month_as_number(text: str) -> str:
    """`4 Mar 2026`, `04-Mar-26` and `Wednesday, March 4th, 2026` are all `2026-3-4`."""
    for form in _NAMED_MONTH:
        if date := form.match(text):
            year = date["year"] if len(date["year"]) == 4 else f"20{date['year']}"
            rest = text[date.end() :].removesuffix("GMT").rstrip()
            return f"{year}-{_MONTHS.index(date['month'].lower()) + 1}-{date['day']}{rest}"
    return text


def _clock(text: str) -> str:
    if (clock := _CLOCK.match(text)) is None:
        return text
    hour, half = int(clock[1]), clock[3]
    if half and not 1 <= hour <= 12:
        return text
    if half:
        hour = hour % 12 + (12 if half in "Pp" else 0)
    return f"T{hour:02}{clock[2]}{text[clock.end() :]}"
