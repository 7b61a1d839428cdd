"""A tool's result → a step's output or error."""

from typing import Any, NamedTuple

from msgspec import UNSET

from keystate.calls.envelopes import Opened, opened
from keystate.calls.errors import failure_in, is_interrupt, kind_of_text
from keystate.calls.text import as_text, from_json, from_repr
from keystate.messages.limits import KIB

_LONGEST_MESSAGE = 4 * KIB
_MOST_LAYERS = 12


class Result(NamedTuple):
    """A call has an output, or an error, or was interrupted and has neither."""

    output: Any = UNSET
    error: dict[str, Any] | None = None
    """As senders write it: `kind`, and `message` if there is one."""
    interrupted: bool = False

    @classmethod
    def denied(cls, reason: str = "") -> "Result":
        """A person refused the call, so trying it again cannot help."""
        return cls(error={"kind": "policy_block", "message": reason[:KIB] or "The user denied the call."})

    def fields(self) -> dict[str, Any]:
        """What to add to the step."""
        if self.error:
            return {"error": self.error}
        return {} if self.output is UNSET else {"output": self.output}


def read_result(result: Any, failed: bool = False) -> Result:
    """Takes text, data or a framework's object. `failed` says that the caller's own format marks it as an error."""
    is_final = False
    for _ in range(_MOST_LAYERS):
        if not (inside := _inside(result)):
            break
        result, failed, is_final = inside.content, failed or inside.failed, is_final or inside.is_final
    if isinstance(result, str):
        result = from_json(result)
    if failed and is_interrupt(result):
        return Result(interrupted=True)
    if is_final and not failed:
        return Result(result)
    data = from_repr(result) if isinstance(result, str) else result
    if isinstance(data, dict) and (failure := failure_in(data)) is not None:
        return Result(interrupted=True) if is_interrupt(failure) else _error(failure)
    if failed or (isinstance(result, str) and kind_of_text(result)):
        return _error(result)
    return Result(result)


def read_function_response(response: Any, failed: bool = False) -> Result:
    """Gemini and ADK need an object, so they put any other result under `result` or `output`."""
    data = from_json(response) if isinstance(response, str) else response
    if isinstance(data, dict) and data.keys() in ({"result"}, {"output"}):
        (response,) = data.values()
    return read_result(response, failed)


def is_envelope(value: Any) -> bool:
    """Whether the value is a framework's wrapper around a result, and not the result itself."""
    if isinstance(value, str):
        return any(opened(form(value)) for form in (from_json, from_repr))
    return opened(value) is not None


def _inside(value: Any) -> Opened | None:
    if not isinstance(value, str):
        return opened(value)
    data = from_json(value)
    if data is value:
        return opened(from_repr(value))
    if isinstance(data, str):  # Encoded twice. A quoted number is text, though.
        return Opened(data) if not isinstance(from_json(data), int | float | None) else None
    return Opened(data) if isinstance(data, dict | list) else None


def _error(failure: Any) -> Result:
    if isinstance(failure, dict) and (inside := opened(failure.get("content"))):
        failure = inside.content
    text = "" if failure is None or failure is UNSET else as_text(failure)
    error = {"kind": kind_of_text(text) or "tool_error"}
    if len(text) > _LONGEST_MESSAGE:
        # A traceback or a test run starts the same way each time, and says what went wrong at its end.
        half = _LONGEST_MESSAGE // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return Result(error=error | {"message": text} if text else error)
