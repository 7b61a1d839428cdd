"""Calls an observer's function within its time-out, and checks what it gives."""

import asyncio
import inspect
import json
import threading
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from keystate.messages.times import SECOND, format_duration
from keystate.observers.definition import CannotScore, Observer, Seen


class Score(NamedTuple):
    value: Any
    confidence: float | None


class Scorer:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        # A thread cannot be killed. Those that outlast the time-out run on, and must not pile up.
        self._threads = threading.BoundedSemaphore(2 * observer.concurrency)

    def score(self, seen: Seen) -> Score | None:
        """None if the observer has nothing to say. Raises what the function raises, or `CannotScore`."""
        limit, result = self._observer.timeout, Future[Any]()
        if not self._threads.acquire(timeout=limit / SECOND):
            raise CannotScore("its earlier calls still hang")
        threading.Thread(target=self._call, args=(seen, result), daemon=True).start()
        if not wait([result], limit / SECOND).done:
            raise CannotScore(f"it took longer than its time-out of {format_duration(limit)}")
        return _checked(result.result())

    def _call(self, seen: Seen, result: Future[Any]) -> None:
        try:
            given = self._observer.score(seen)
            if inspect.isawaitable(given):
                # One loop serves all calls, since an async client keeps its connections on the loop that made them.
                limited = asyncio.wait_for(given, self._observer.timeout / SECOND + 1)
                given = asyncio.run_coroutine_threadsafe(limited, _shared_loop()).result()
            result.set_result(given)
        except BaseException as error:  # noqa: BLE001 - Whoever waits for the result gets it.
            result.set_exception(error if isinstance(error, Exception) else CannotScore(f"it raised {error!r}"))
        finally:
            self._threads.release()


_loops: list[asyncio.AbstractEventLoop] = []
_making_loop = threading.Lock()


def _shared_loop() -> asyncio.AbstractEventLoop:
    with _making_loop:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, daemon=True).start()
        return _loops[0]


def _checked(given: Any) -> Score | None:
    """A null or a NaN would be a failed reading, and so blame the agent for the observer's fault."""
    if isinstance(given, tuple) and len(given) != 2:
        raise CannotScore("it returned a tuple that is not (value, confidence)")
    try:
        text = json.dumps(given if isinstance(given, tuple) else (given, None), allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise CannotScore(f"it returned what is not JSON: {error}") from None
    value, confidence = json.loads(text)
    if confidence is not None and not (type(confidence) in (int, float) and 0 <= confidence <= 1):
        raise CannotScore(f"its confidence is {confidence!r}, and must be a number from 0 to 1")
    return None if value is None else Score(value, confidence)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # As numpy's and torch's numbers have.
        return value.tolist()
    raise TypeError(f"a {type(value).__name__}")


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, CannotScore) else f"{type(error).__name__}: {error}"
