"""Whatever an agent hands over, as JSON. It is encoded at once, so that changing it later changes nothing."""

import dataclasses
import math
import os
from collections.abc import Mapping, MappingView, Sequence, Set
from decimal import Decimal
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec

from keystate.messages.limits import DEFAULT_LIMITS
from keystate.sdk.errors import Refused

LARGE = 2048
"""A step's input or output of more bytes than this travels as its hash."""


class _NeedsRepair(Refused, TypeError):
    """A gate's refusal, given without asking. Like any value that JSON cannot hold, it is a `TypeError` too."""


def _familiar(value: Any) -> Any:
    """The JSON form of the look-alikes that agents hold: NumPy's and PyTorch's values, Pydantic's models."""
    for method in ("tolist", "item", "model_dump"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    for kind in (float, int):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set | MappingView):
        return list(value)  # type: ignore[arg-type]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_encode = msgspec.json.Encoder(enc_hook=_familiar, decimal_format="number").encode
_builtins = partial(msgspec.to_builtins, builtin_types=(Decimal, msgspec.Raw), enc_hook=_familiar)
_encode_native = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def encode(value: Any) -> bytes:
    """Never raises. NaN and infinities become null, half an emoji U+FFFD, and what has no JSON form `<Type digest>`."""
    try:
        text = _encode(value)
    except Exception:  # noqa: BLE001 - a value's own methods can raise anything.
        return _encode(_plain(value, ()))
    # A Decimal that is not finite is written bare, which is not JSON.
    return _encode(_plain(value, ())) if text.find(b"NaN") >= 0 or text.find(b"Infinity") >= 0 else text


def exact(value: Any, what: str, *, is_judged: bool = True) -> Any:
    """A copy in plain JSON types. A gate must judge the very thing that is acted on, so nothing is repaired.

    In what is only shown to a reviewer, NaN becomes null.
    """
    try:
        if is_judged and not _is_finite(_builtins(value)):
            raise _NeedsRepair(f"{what} was refused: it holds NaN or an infinite number. Give a finite number, or None")
        return msgspec.json.decode(_encode(value))
    except _NeedsRepair:
        raise
    except UnicodeEncodeError:
        raise _NeedsRepair(f"{what} was refused: its text is cut inside an emoji. Give whole characters") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"{what} must be JSON data: {error}") from None


def canonical(value: Any) -> bytes:
    """Equal data gives equal bytes."""
    text = encode(value)
    try:
        return _encode_sorted(msgspec.json.decode(text))
    except (ValueError, RecursionError):
        return text


def abridged(value: Any) -> msgspec.Raw:
    """The value, or its hash if it is large. Either way a repeat is still seen as one."""
    text = canonical(value)
    if len(text) > LARGE:
        text = _encode({"sha256": sha256(text).hexdigest(), "bytes": len(text)})
    return msgspec.Raw(text)


def is_empty(value: Any) -> bool:
    return encode(value) in (b'""', b"[]", b"{}", b"null")


def describe(error: BaseException) -> str:
    try:
        text = str(error)[:1000]
    except Exception:  # noqa: BLE001 - as in `encode`.
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _is_finite(data: Any) -> bool:
    if isinstance(data, dict):
        return all(map(_is_finite, (*data, *data.values())))
    if isinstance(data, list | tuple):
        return all(map(_is_finite, data))
    return data.is_finite() if isinstance(data, Decimal) else not isinstance(data, float) or math.isfinite(data)


def _plain(value: Any, within: tuple[int, ...]) -> Any:
    if id(value) in within or len(within) >= DEFAULT_LIMITS.nesting:
        return "<nested too deeply>"
    try:
        return _plain_or_raise(value, (*within, id(value)))
    except Exception:  # noqa: BLE001 - as in `encode`.
        return _stand_in(value)


def _plain_or_raise(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, Decimal) and not value.is_finite():
        return None
    if isinstance(value, Mapping):
        return {_key(_plain(key, within)): _plain(item, within) for key, item in list(value.items())}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, within) for item in list(value)]
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name), within) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return _plain(_builtins(value), within)
    try:
        return msgspec.Raw(_encode_native(value))
    except TypeError:
        return _plain(_familiar(value), within)


def _key(plain: Any) -> str:
    return plain if isinstance(plain, str) else _encode(plain).decode().strip('"')


def _stand_in(value: Any) -> str:
    """Tells objects apart without showing their `repr`, which may hold a secret."""
    try:
        shown = repr(value)
    except Exception:  # noqa: BLE001 - as in `encode`.
        shown = object.__repr__(value)
    return f"<{type(value).__name__} {sha256(shown.encode(errors='replace')).hexdigest()[:8]}>"
