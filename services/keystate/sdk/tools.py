"""Calls of a tool as steps, failing at once on a result that would mislead the agent."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from keystate.sdk.durations import seconds
from keystate.sdk.errors import BadResult, Refused, StepFailed
from keystate.sdk.transport.link import Json
from keystate.sdk.values import abridged, describe, is_empty


def step_error(error: BaseException | str) -> Json:
    if not isinstance(error, BaseException):
        return {"kind": "tool_error", "message": str(error)[:1000]}
    if isinstance(error, StepFailed):
        typed: Json = {"kind": error.kind, "message": str(error)[:1000], "retryable": error.retryable}
        try:
            typed["retry_after"] = None if error.retry_after is None else seconds(error.retry_after)
        except ValueError:
            typed["retry_after"] = error.retry_after  # The rejection says what is wrong with it.
        return {name: value for name, value in typed.items() if value is not None}
    return {"kind": _kind(error), "message": describe(error)}


def _kind(error: BaseException) -> str:
    # Each HTTP library has a time-out of its own, and few of them descend from the built-in one.
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
        return "timeout"
    if isinstance(error, BadResult):
        return "schema_violation"
    return "policy_block" if type(error) is Refused else "tool_error"


@dataclass(frozen=True, slots=True)
class Tool:
    step: Callable[..., None]
    name: str
    check: Callable[[Any], object] | None
    may_be_empty: bool

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"Tool {self.name!r} is a generator, so it has no result to check. Use `run.step`")
        name_arguments = _namer(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = abridged(name_arguments(args, kwargs))
            with self._recording_errors(given):
                result = function(*args, **kwargs)
            return finish(given, result) if inspect.iscoroutine(result) else self._judge(given, result)

        @functools.wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        async def finish(given: Raw, pending: Any) -> Any:
            with self._recording_errors(given):
                result = await pending
            return self._judge(given, result)

        return call_async if inspect.iscoroutinefunction(function) else call

    @contextmanager
    def _recording_errors(self, given: Raw) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.step(self.name, input=given, error=error)
            raise

    def _judge(self, given: Raw, result: Any) -> Any:
        if not self.may_be_empty and is_empty(result):
            self.step(self.name, input=given, output=result)  # With no error, so that it counts in `run.empties`.
            raise BadResult(f"{self.name} returned nothing. If it may, pass may_be_empty=True", result)
        with self._recording_errors(given):
            try:
                passed = self.check is None or self.check(result) is not False
            except Exception as error:
                raise BadResult(f"{self.name} returned a malformed result: {describe(error)}", result) from error
            if not passed:
                raise BadResult(f"{self.name} returned a result that fails its check", result)
        self.step(self.name, input=given, output=result)
        return result


def _namer(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], Json], Json]:
    """Names the arguments, so that `f(1)` and `f(x=1)` are seen as the same call."""

    def name(args: tuple[Any, ...], kwargs: Json) -> Json:
        try:
            return dict(signature.bind(*args, **kwargs).arguments)
        except TypeError:
            return {"args": args, **kwargs}

    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.Signature()
    return name
