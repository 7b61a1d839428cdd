"""What happens to an entry between parsing and the log, on every runtime: it is priced, and redacted."""

from collections.abc import Mapping

from msgspec.structs import replace

from keystate.collector.prepare.prices import cost_of
from keystate.collector.prepare.redaction import redactor
from keystate.messages.events import Event, ModelEvent, StepEvent
from keystate.messages.log import Rejection
from keystate.rules.model import Scope


def prepare(
    entry: Event | Rejection, original: bytes, scopes: Mapping[str, Scope], now: int
) -> tuple[Event | Rejection, bytes]:
    """The entry to log, and what may be kept of its `original` in case the rules refuse it."""
    if isinstance(entry, Rejection):
        return _rejection(entry, original, scopes)
    scope = scopes.get(entry.scope)
    if type(entry) is ModelEvent and entry.cost is None:
        at = now if entry.time is None else min(entry.time, now)
        entry = replace(entry, cost=cost_of(entry, scope.prices if scope else {}, at))
    if scope is None or scope.redaction is None:
        return entry, original
    redacting = redactor(scope.redaction)
    # Made from the event, since its original may be Avro or a CSV row, in which no field can be found by name.
    kept = redacting.written(entry)
    return redacting.call(entry) if isinstance(entry, StepEvent | ModelEvent) else entry, kept


def _rejection(entry: Rejection, original: bytes, scopes: Mapping[str, Scope]) -> tuple[Rejection, bytes]:
    if entry.scope is not None:
        suspects = [scopes[entry.scope]] if entry.scope in scopes else []
    else:
        # It is too broken to tell its scope, so it counts as that of any scope whose name it holds.
        text = original.replace(b"\0", b"")  # For UTF-16.
        suspects = [scope for scope in scopes.values() if scope.redaction and scope.name.encode() in text]
    for scope in suspects:
        if scope.redaction:
            redacting = redactor(scope.redaction)
            raw = redacting.rejected(entry.raw) if entry.scope else redacting.digest(entry.raw)
            entry, original = replace(entry, raw=raw, reason=redacting.text(entry.reason)), raw.encode()
    return entry, original
