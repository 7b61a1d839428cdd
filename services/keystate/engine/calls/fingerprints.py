"""What a call asked and got, without the parts that differ each time: request ids, timestamps and timings."""

import re
from typing import Any

from msgspec import UNSET

from keystate.engine.values import signature

LONGEST_REMARK = 200
_LONGEST_SCAN = 4096
_CALL_ID = r"(?P<of>request|req|trace|span|correlation|call|invocation)[ _-]?id|idempotency[ _-]?key|nonce|traceparent"
_SENT_AT = r"timestamp|(?<![a-z])(?:ts|now)|(?:requested|sent|called)[_-]?at"
_TIMING = (
    r"(?:elapsed|duration|latency|took|uptime|(?:wall|response|execution)[ _]?time)(?:[ _]?(?:ms|s|seconds|time))?"
)
# What follows a label in JSON, in JSON within a text, in a header, in a URL or in a sentence.
_ITS_VALUE = r"""(?:[\\"']*+\s*+[:=#]\s*+[\\"']*+|\s++(?=[a-z_-]*+\d))[\w.:+-]++"""
_INSTANT = r"(?:\d{4}-\d\d-\d\d[t ])?\d\d:\d\d:\d\d(?:[.,]\d+)?"
# In an input only labelled values are noise: a bare id or time there is what tells one item or page from the next.
_INPUT_NOISE = re.compile(f"(?:{_CALL_ID}|{_SENT_AT}){_ITS_VALUE}".encode())
_OUTPUT_NOISE = re.compile(rf"(?:{_CALL_ID}|{_SENT_AT}|{_TIMING}){_ITS_VALUE}|{_INSTANT}| in \d+\.\d+ ?m?s".encode())
# Numbers and ids, but for a percentage, which tells of progress. Then lists of suggestions.
_PARTICULARS = re.compile(r"""(?<![\w.-])[a-z_.-]*+\d[\w.-]*+(?!%)|\[['"][^][]*+\]|\[\]""")
_REMARKS = frozenset(
    ("reason", "reasoning", "rationale", "why", "note", "notes", "message", "comment", "explanation", "summary")
)


def of_input(tool: str, value: Any) -> bytes:
    if value is UNSET:
        return b""
    text = signature(value).lower()
    if type(value) is dict and len(value) == 1 and b" " not in text and text.count(b"{") == 1:
        return text  # The only argument names the item, whatever it is called.
    name = tool.lower().encode()
    # For `approve_request`, a `request_id` names the item too.
    return _scan(text, _INPUT_NOISE, lambda noise: noise[0] if noise["of"] and noise["of"] in name else b"")


def of_output(value: Any) -> bytes:
    return b"" if value is UNSET else _scan(signature(value).lower(), _OUTPUT_NOISE, b"")


def of_error(message: str, arguments: list[str]) -> bytes:
    """Equal for messages that differ only in numbers, ids, suggestions and what they quote of the call's input."""
    head = message[:_LONGEST_SCAN].lower()
    for argument in arguments:
        head = head.replace(argument, "")
    return of_output(_PARTICULARS.sub("", head) + message[_LONGEST_SCAN:])


def arguments_of(value: Any) -> list[str]:
    """The texts of an input that a message could quote, longest first."""
    given = list(value.values()) if type(value) is dict else value if type(value) is list else [value]
    return sorted((item.lower() for item in given[:20] if type(item) is str and len(item) > 2), key=len, reverse=True)


def without_remarks(work: Any) -> Any:
    """What one agent passes to another, less the few words that go with it, which a model words anew each time."""
    if type(work) is not dict:
        return work
    return {
        key: item
        for key, item in work.items()
        if not (key.lower() in _REMARKS and type(item) is str and len(item) < LONGEST_REMARK)
    }


def _scan(text: bytes, noise: re.Pattern[bytes], replacement: Any) -> bytes:
    if len(text) <= _LONGEST_SCAN:
        return noise.sub(replacement, text)
    # Ids and times stand in a header or a footer, and scanning all of a large value would stall other runs.
    edge = _LONGEST_SCAN // 2
    return noise.sub(replacement, text[:edge]) + text[edge:-edge] + noise.sub(replacement, text[-edge:])
