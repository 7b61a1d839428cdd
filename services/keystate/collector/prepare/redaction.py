"""Replaces secrets with digests. Equal secrets give equal digests and others do not, so repeats still show."""

import hmac
import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from keystate.collector.files.export import wire_form
from keystate.messages.chain import sorted_json
from keystate.messages.events import Event, ModelEvent, StepEvent
from keystate.rules.model import Redaction
from keystate.rules.syntax.fields import compile_pattern

KEY = "KEYSTATE_REDACT_KEY"
MARK = "[redacted:"

# No digit and no letter of hex: loop detection masks numbers and ids, and must still tell two secrets apart.
_LETTERS = bytes.maketrans(bytes(range(256)), b"ghjkmnpqrstvwxyz" * 16)
_DIGEST = re.compile(re.escape(MARK) + r"[g-z]{12}\]")
_CALL_PARTS = ("input", "output")
_KEPT_IN_REJECTIONS = frozenset({"scope", "run", "run_id", "type", "time", "timestamp", "id", "agent", "name", "state"})
_KEPT_WITH_DIGESTS = frozenset(
    {*StepEvent.__struct_fields__, *ModelEvent.__struct_fields__, "kind", "retryable", "retry_after"}
    - {*_CALL_PARTS, "message"}
)
# As in `password=…`, `"password": "…"` or `Authorization: Bearer …`. A nested value takes the rest of the text with it.
_NAMED_VALUE = (
    r"""(?is)(?:^|[^\pL\pN]|\\[nrt])(?:%s)\\*["']?\s*[:=]\s*"""
    r"""("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\[redacted:[g-z]{12}\]|[\[{\\].*|[^\n,;&]+)"""
)
_MOST_MATCHES = 1000
"""Each search may read the whole text. Past this many in one text, all the rest of it is redacted."""

_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=256)
def redactor(rules: Redaction) -> "Redactor":
    return Redactor(rules, os.fsencode(os.environ.get(KEY, "")))


class Redactor:
    def __init__(self, rules: Redaction, key: bytes) -> None:
        self._key, self._digests_only = key, rules.digests_only
        self._fields = frozenset(map(_folded, rules.fields))
        self._searches = [(compile_pattern(pattern), 0) for pattern in rules.patterns]
        if rules.fields:
            names = "|".join("[-_ ]?".join(map(re.escape, name)) for name in self._fields)
            self._searches.append((compile_pattern(_NAMED_VALUE % names), 1))

    def call(self, event: StepEvent | ModelEvent) -> StepEvent | ModelEvent:
        changes = {part: self._part(part, getattr(event, part)) for part in _CALL_PARTS if hasattr(event, part)}
        if event.error:
            changes["error"] = replace(event.error, message=self._part("message", event.error.message))
        return replace(event, **changes)

    def written(self, event: Event) -> bytes:
        """The event as its sender could have written it, fit to be kept as a rejection."""
        return _encode(self._event({name: value for name, value in wire_form(event).items() if name != "received"}))

    def rejected(self, raw: str) -> str:
        """In what is not a JSON object, fields cannot be found. Only its digest is kept."""
        with suppress(msgspec.DecodeError, RecursionError):
            return _encode(self._event(msgspec.json.decode(raw, type=dict[str, Any]))).decode()
        return str(self.digest(raw))

    def text(self, text: str) -> str:
        if not self._searches:
            return text
        raw = text.encode(errors="replace")
        spans: list[tuple[int, int]] = []
        for pattern, group in self._searches:
            found = [match.span(group) for match in islice(pattern.finditer(raw), _MOST_MATCHES)]
            spans += found if len(found) < _MOST_MATCHES else [*found, (found[-1][0], len(raw))]
        parts, done = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            start = max(start, done)
            if end > start:
                parts += [raw[done:start], self.digest(raw[start:end].decode(errors="replace")).encode()]
                done = end
        return b"".join([*parts, raw[done:]]).decode(errors="replace") if parts else text

    def digest(self, value: Any) -> Any:
        """What is empty stays so, since rules count empty results."""
        if value in (msgspec.UNSET, None, [], {}):
            return value
        if isinstance(value, str) and (not value.strip() or _DIGEST.fullmatch(value)):
            return value
        digest = hmac.digest(self._key, sorted_json(_with_whole_numbers(value)), "sha256")
        return f"{MARK}{digest[:12].translate(_LETTERS).decode()}]"

    def _event(self, data: dict[str, Any]) -> dict[str, Any]:
        return {self.text(name): self._event_field(name, value) for name, value in data.items()}

    def _event_field(self, name: str, value: Any) -> Any:
        if name in ("error", "data") and isinstance(value, dict):  # A CloudEvent has its event in `data`.
            return self._event(value)
        if not isinstance(value, dict | list):
            if name in _KEPT_IN_REJECTIONS:
                return value
            if self._digests_only and name in _KEPT_WITH_DIGESTS and name != "error":
                return value
        return self.digest(value) if name == "data_base64" else self._part(name, value)

    def _part(self, name: str, value: Any) -> Any:
        return self.digest(value) if self._digests_only else self._field(name, value)

    def _field(self, name: str, value: Any) -> Any:
        if _folded(name) in self._fields:
            return self.digest(value)
        match value:
            case dict():
                return {self.text(key): self._field(key, item) for key, item in value.items()}
            case list():
                return [self._field("", item) for item in value]
            case str():
                return self.text(value)
            case int() | float() if not isinstance(value, bool):
                # A card number may be sent as a number.
                return value if self.text(digits := str(_with_whole_numbers(value))) == digits else self.digest(digits)
        return value


def _folded(name: str) -> str:
    """`api_key`, `apiKey` and `API-Key` are one name."""
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value
