"""What the learned warning sees of a step: a dozen counters, and hashed tokens. Training calls this code too.

Stored models rest on every detail here, so a change needs a new version of the model file.
"""

from collections.abc import Sequence
from math import log1p
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import UNSET

from keystate.engine.run import Signals
from keystate.engine.values import is_empty
from keystate.messages.chain import sorted_json
from keystate.messages.events import ModelEvent, StepEvent

DECAY = 0.8
"""Each step multiplies the weights of the earlier steps' tokens by this."""
_TOKEN_MASK = (1 << 20) - 1
_FIRST_WORDS = 8
_FIRST_BYTES = 160
_COMPARED_BYTES = 2048
_REMEMBERED_BYTES = 64 * 4
_ONLY_LETTERS = bytes(byte if byte > 127 else byte | 32 if chr(byte).isalpha() else 32 for byte in range(256))
_CALL, _PAIR, _INPUT, _RESULT, _ERROR = range(1, 6)
"""Seeds that keep the kinds of hash apart."""


class Tokens(NamedTuple):
    call: Sequence[int]
    """The tool, the tool with its status, and the tool with the one before it."""
    input: Sequence[int]
    result: Sequence[int]


def note_step(seen: Signals, event: StepEvent, may_be_empty: frozenset[str]) -> Tokens:
    """Takes constant memory, however long the run."""
    error, tool = event.error, crc32(event.name.encode(), _CALL)
    given, got = _text(event.input), _text(event.output if error is None else error.message or error.kind)
    words = _words(got)
    empty = error is None and is_empty(event.output) and event.name not in may_be_empty
    if error is not None:
        # Without their numbers, messages that differ in an id are the same error.
        known = not _is_new(seen, crc32(b" ".join(words), tool ^ _ERROR))
        seen.repeated_errors += known
    else:
        known = bool(got) and event.name not in may_be_empty and not _is_new(seen, _digest(got, tool ^ _RESULT))
    seen.steps += 1
    seen.errors += error is not None
    seen.error_streak = 0 if error is None else seen.error_streak + 1
    seen.empties += empty
    seen.repeated_calls += event.input is not UNSET and not _is_new(seen, _digest(given, tool ^ _INPUT))
    seen.nothing_new += known
    seen.nothing_new_streak = seen.nothing_new_streak + 1 if known else 0
    seen.tool_streak = seen.tool_streak + 1 if tool == seen.tool else 0
    if (packed := tool.to_bytes(4)) not in seen.tool_hashes and len(seen.tool_hashes) < _REMEMBERED_BYTES:
        seen.tool_hashes += packed
        seen.tools += 1
    status = b"error" if error is not None else b"empty" if empty else b"known" if known else b"new"
    call = (tool, crc32(status, tool), crc32(packed + seen.tool.to_bytes(4), _PAIR))
    seen.tool = tool
    return Tokens(
        [token & _TOKEN_MASK for token in call],
        [crc32(word, _INPUT) & _TOKEN_MASK for word in dict.fromkeys(_words(given)[:_FIRST_WORDS])],
        [crc32(word, _RESULT) & _TOKEN_MASK for word in dict.fromkeys(words[:_FIRST_WORDS])],
    )


def note_model_call(seen: Signals, event: ModelEvent) -> None:
    seen.model_calls += 1
    seen.model_errors += event.error is not None


def counters(seen: Signals) -> tuple[float, ...]:
    """The logarithms of the counts, in the order of a model's `Counters`."""
    counts = (
        *(seen.steps, seen.errors, seen.error_streak, seen.repeated_errors, seen.empties, seen.repeated_calls),
        *(seen.nothing_new, seen.nothing_new_streak, seen.tools, seen.tool_streak, seen.model_calls, seen.model_errors),
    )
    return tuple(map(log1p, counts))


def _text(value: Any) -> bytes:
    return b"" if value is UNSET else value.encode() if type(value) is str else sorted_json(value)


def _words(text: bytes) -> list[bytes]:
    return text[:_FIRST_BYTES].translate(_ONLY_LETTERS).split()


def _digest(text: bytes, seed: int) -> int:
    """Of a long text, both ends and the length."""
    if len(text) > 2 * _COMPARED_BYTES:
        text = b"%b%d%b" % (text[:_COMPARED_BYTES], len(text), text[-_COMPARED_BYTES:])
    return crc32(text, seed)


def _is_new(seen: Signals, digest: int) -> bool:
    if (packed := digest.to_bytes(4)) in seen.hashes:
        return False
    seen.hashes = seen.hashes[4 - _REMEMBERED_BYTES :] + packed
    return True
