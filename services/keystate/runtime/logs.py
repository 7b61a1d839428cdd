"""Structured logs on standard error: a JSON object a line, or plain text for a terminal.

Give a line its fields with `extra`: `log.info("rules loaded", extra={"scope": name})`.
"""

import json
import logging
import sys
from typing import Any, Literal

from keystate.messages.secrets import masked_text
from keystate.messages.times import format_time

LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["debug", "info", "warning", "error"]

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
# These tell of every request or change at INFO, and httpx's lines hold webhook URLs, which can be secrets.
_CHATTY = ("uvicorn", "uvicorn.error", "httpx", "httpcore", "watchfiles", "apprise", "urllib3")


def configure_logging(level: LogLevel = "info", form: LogFormat = "auto") -> None:
    as_text = form == "text" or (form == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if as_text else _Json())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


def log_quarantine(scope: str, run: str, error: Exception) -> None:
    logging.getLogger("keystate.engine").error(
        "judging a run raised an exception, so it is quarantined", exc_info=error, extra={"scope": scope, "run": run}
    )


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        line |= {"logger": record.name} | _fields(record)
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return masked_text(json.dumps(line, default=str))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={_word(value)}" for name, value in _fields(record).items())
        line = f"{_time(record)} {record.levelname.lower():7} {record.getMessage()}{fields}"
        line = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
        return masked_text(f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line)


def _time(record: logging.LogRecord) -> str:
    return format_time(int(record.created * 1000))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _BUILT_IN}


def _word(value: object) -> str:
    if isinstance(value, str) and value and " " not in value:
        return value
    return json.dumps(value, default=str, ensure_ascii=False)
