"""Calls of a tool as steps, failing at once on a result that would mislead the agent."""

import functools
import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, overload

from msgspec.json import decode

from keystate.calls import Result, is_envelope, read_result
from keystate.messages.events import ErrorKind
from keystate.sdk.durations import reported, seconds
from keystate.sdk.errors import AlreadyConfirmed, BadResult, Refused, StepFailed
from keystate.sdk.runs.current import current_call, current_run
from keystate.sdk.runs.siblings import Siblings, nested, nesting
from keystate.sdk.transport.link import Json
from keystate.sdk.values import abridged, describe, encode, is_empty

_KINDS = get_args(ErrorKind)

F = TypeVar("F", bound=Callable[..., Any])
Check = Callable[[Any], object]
Failure = BaseException | str | Mapping[str, Any]


@overload
def tool(function: F, /, *, name: str | None = ..., check: Check | None = ..., may_be_empty: bool = ...) -> F: ...
@overload
def tool(*, name: str | None = ..., check: Check | None = ..., may_be_empty: bool = ...) -> Callable[[F], F]: ...
def tool(
    function: Any = None, /, *, name: str | None = None, check: Check | None = None, may_be_empty: bool = False
) -> Any:
    """As `run.tool`, for whichever run is current when the function is called. Outside a run it reports nothing."""
    return decorate(current_run, function, name, check, may_be_empty)


def decorate(run: Callable[[], Any], function: Any, name: str | None, check: Check | None, may_be_empty: bool) -> Any:
    if function is None:
        return functools.partial(decorate, run, name=name, check=check, may_be_empty=may_be_empty)
    name = name or str(getattr(function, "__name__", type(function).__name__))
    return Tool(run, name, check, may_be_empty).wrap(function)


def step_error(error: Failure) -> Json:
    if isinstance(error, StepFailed):
        said = error.args[0] if len(error.args) == 1 and isinstance(error.args[0], dict | list) else str(error)
        typed: Json = {"kind": error.kind, "message": _message(said), "retryable": error.retryable}
        typed["retry_after"] = reported(error.retry_after)
        return {name: value for name, value in typed.items() if value is not None}
    if isinstance(error, BaseException):
        return {"kind": _kind(error), "message": describe(error)}
    if isinstance(error, Mapping):
        return _error_of_map(error)
    return {"kind": "tool_error", "message": _message(error)}


def result_of(output: Any, *, envelopes_only: bool = False) -> Result:
    """Never raises. With `envelopes_only` the caller has judged the result, so only a wrapper is opened."""
    try:
        if is_envelope(output):
            return read_result(output)
        if not envelopes_only:
            return read_result(output if isinstance(output, str | dict | list) else decode(encode(output)))
    except Exception:  # noqa: BLE001 - a value's own methods can raise anything.
        return Result(output)
    return Result(output)


def _error_of_map(given: Mapping[str, Any]) -> Json:
    """The fields of an event's error pass as they are. A map with others, such as an API's reply, is the message."""
    error: Json = {"kind": given["kind"] if given.get("kind") in _KINDS else "tool_error"}
    if isinstance(given.get("retryable"), bool):
        error["retryable"] = given["retryable"]
    with suppress(ValueError, OverflowError):
        error["retry_after"] = seconds(given.get("retry_after", ""))
    rest = {name: value for name, value in given.items() if value is not None and name not in error}
    if given.get("kind") not in (None, *_KINDS):
        rest["kind"] = given["kind"]
    if rest:
        error["message"] = _message(rest["message"] if rest.keys() == {"message"} else rest)
    return error


def _message(value: Any) -> str:
    return (encode(value).decode() if isinstance(value, Mapping | list | tuple) else str(value))[:1000]


def _kind(error: BaseException) -> str:
    # Each HTTP library has a time-out of its own, and few of them descend from the built-in one.
    if any("Timeout" in kind.__name__ for kind in type(error).__mro__):
        return "timeout"
    if isinstance(error, BadResult):
        return "schema_violation"
    return "policy_block" if type(error) is Refused else "tool_error"


@dataclass(frozen=True, slots=True)
class Tool:
    run: Callable[[], Any]
    name: str
    check: Callable[[Any], object] | None
    may_be_empty: bool

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"Tool {self.name!r} is a generator, so it has no result to check. Use `run.step`")
        name_arguments = _namer(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            report = self._begin(name_arguments(args, kwargs))
            try:
                with _recording_errors(report), nesting():
                    result = function(*args, **kwargs)
            except AlreadyConfirmed as earlier:
                return earlier.receipt
            return finish(report, result) if inspect.iscoroutine(result) else self._judge(report, result)

        @functools.wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        async def finish(report: Callable[..., None], pending: Any) -> Any:
            try:
                with _recording_errors(report), nesting():
                    result = await pending
            except AlreadyConfirmed as earlier:
                return earlier.receipt
            return self._judge(report, result)

        return call_async if inspect.iscoroutinefunction(function) else call

    def _begin(self, arguments: Json) -> Callable[..., None]:
        run, adapted = self.run(), current_call()
        # If an adapter is reporting this very call, a second step would look like a repeat.
        if not run or (adapted and adapted.name == self.name):
            return lambda **_: None
        return begin_step(run, self.name, arguments)

    def _judge(self, report: Callable[..., None], result: Any) -> Any:
        """The caller gets the result as the tool gave it, whatever the step makes of it."""
        if not self.may_be_empty and is_empty(result):
            report(output=result)  # With no error, so that it counts in `run.empties`.
            raise BadResult(f"{self.name} returned nothing. If it may, pass may_be_empty=True", result)
        with _recording_errors(report):
            try:
                passed = self.check is None or self.check(result) is not False
            except Exception as error:
                raise BadResult(f"{self.name} returned a malformed result: {describe(error)}", result) from error
            if not passed:
                raise BadResult(f"{self.name} returned a result that fails its check", result)
        if not (read := result_of(result, envelopes_only=self.check is not None)).interrupted:
            report(**read.fields())
        return result


def begin_step(run: Any, name: str, arguments: Any, group: str | None = None) -> Callable[..., None]:
    """Gives what reports the step. Without a `group`, it is the sibling of the calls that it overlaps."""
    siblings: Siblings = nested.get() or run._channel.siblings
    step = timed(run.step, name, input=abridged(arguments), group=group or siblings.group)

    def report(**result: Any) -> None:
        if "error" in result or is_empty(result.get("output")):
            siblings.failed()
        step(**result)

    return report


def timed(report: Callable[..., None], *args: Any, **known: Any) -> Callable[..., None]:
    """`report` with these arguments, and with the time from now until it is called as its `duration`."""
    began = time.monotonic()
    return lambda **fields: report(*args, duration=time.monotonic() - began, **(known | fields))


@contextmanager
def _recording_errors(report: Callable[..., None]) -> Iterator[None]:
    try:
        yield
    except AlreadyConfirmed as earlier:
        report(output=earlier.receipt)
        raise
    except Exception as error:
        report(error=error)
        raise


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
