"""Records as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

import msgspec

from keystate.cli.output.terminal import printable
from keystate.messages.records import Record

COLUMNS = ("time", "scope", "run", "seq", "kind", "name", "status", "value", "score", "reason", "more")
_NAME_AND_STATUS = {
    "state": ("state", "status"),
    "stage": ("stage", "status"),
    "effect": ("effect", "status"),
    "commitment": ("commitment", "status"),
    "challenge": ("claim", "status"),
    "reliability": ("", "risk"),
    "action": ("policy", "type"),
    "cleared": ("command", ""),
    "gate": ("gate", "allowed"),
    "verdict": ("judge", "passed"),
    "rejected": ("where", ""),
}
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def csv_header() -> bytes:
    """With a byte order mark, without which Excel reads UTF-8 as a local code page."""
    return ("\ufeff" + ",".join(COLUMNS) + "\r\n").encode()


def csv_rows(records: Iterable[Record]) -> bytes:
    text = io.StringIO()
    # Where a spreadsheet splits at semicolons, an unquoted `a;=1` would start a cell with a formula.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_row, records))
    return text.getvalue().encode()


def _row(record: Record) -> list[str | float]:
    data = msgspec.to_builtins(record)
    data.pop("hash", None)  # It can be checked only against the record as JSON.
    fields = dict(zip(("name", "status"), _NAME_AND_STATUS.get(data["kind"], ("policy", "status")), strict=True))
    cells = [data.pop(fields.get(column, column), None) for column in COLUMNS[:-1]]
    return [safe_cell(value) for value in (*cells, data or None)]


def safe_cell(value: Any) -> str | float:
    if value is None:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = printable(value if isinstance(value, str) else msgspec.json.encode(value).decode())
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text
