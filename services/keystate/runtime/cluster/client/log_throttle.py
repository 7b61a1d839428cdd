"""Keeps the log readable while Kafka is down. aiokafka logs each retry, up to thousands of times a second."""

import logging
import time
from traceback import walk_tb

from aiokafka.errors import KafkaError

_QUIET_FOR = 10.0


def throttle_logs() -> None:
    logging.getLogger("aiokafka").setLevel(max(logging.WARNING, logging.root.level))
    for handler in logging.root.handlers:
        handler.addFilter(_Calm())


class _Calm(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if record.name == "asyncio":
            # A client that we dropped leaves futures and tasks behind. Its failure has been logged already.
            return not (_is_aiokafkas(error) or "/aiokafka/" in record.getMessage())
        if not record.name.startswith("aiokafka"):
            return True
        if error:
            record.reason, record.exc_info = repr(error), None
        line, now = (record.pathname, record.lineno), time.monotonic()
        if now - self._said_at.get(line, -_QUIET_FOR) < _QUIET_FOR:
            return False
        self._said_at[line] = now
        return True


def _is_aiokafkas(error: BaseException | None) -> bool:
    frames = walk_tb(error.__traceback__ if error else None)
    return isinstance(error, KafkaError) or any("/aiokafka/" in frame.f_code.co_filename for frame, _ in frames)
