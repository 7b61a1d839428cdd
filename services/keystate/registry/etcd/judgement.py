"""Compiling what etcd holds. Anyone may have put anything there, so nothing here raises."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from keystate.messages.encoding import decode_text
from keystate.registry.etcd.client import Listing
from keystate.registry.etcd.layout import PATTERNS, RULES, State
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope

MOST_ERRORS = 50

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Judgement:
    value: bytes | None
    """None if the scope's key is gone."""
    patterns: Mapping[str, bytes]
    """All that were in etcd, used or not."""
    scope: Scope | None = None
    errors: tuple[str, ...] = ()

    @property
    def state(self) -> State:
        return "deleted" if self.value is None else "accepted" if self.scope else "refused"

    @property
    def text_hash(self) -> str | None:
        return None if self.value is None else digest(self.value)

    @property
    def patterns_hash(self) -> str:
        return digest(msgspec.json.encode(self.patterns, order="sorted"))


def digest(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()[:16]


def as_text(value: bytes) -> str:
    """Read as a file would be. What is no text at all can still be shown."""
    try:
        return decode_text(value)
    except UnicodeDecodeError:
        return value.decode(errors="backslashreplace")


def patterns_in(listing: Listing) -> dict[str, bytes]:
    return {name: item.value for name, item in listing.under(PATTERNS).items()}


def pattern_texts(listing: Listing) -> dict[str, str]:
    return {name: as_text(value) for name, value in patterns_in(listing).items()}


def judge_all(listing: Listing, root: str, earlier: Mapping[str, Judgement]) -> dict[str, Judgement]:
    """Compiles only what has changed since `earlier`."""
    patterns = patterns_in(listing)
    judgements = {}
    for name, item in listing.under(RULES).items():
        known = earlier.get(name)
        unchanged = known and known.value == item.value and known.patterns == patterns
        judgements[name] = known if known and unchanged else judge(name, item.value, patterns, root + item.key)
    return judgements


def judge(name: str, value: bytes, patterns: Mapping[str, bytes], path: str) -> Judgement:
    def refused(*errors: str) -> Judgement:
        return Judgement(value, patterns, None, errors[:MOST_ERRORS])

    if not _is_text(value):
        return refused(f"{path}: these bytes are not text. Save the file as UTF-8, and put it again")
    try:
        texts = {pattern: as_text(text) for pattern, text in patterns.items()}
        scope = compile_scope(decode_text(value), path=path, patterns=texts)
    except RulesError as error:
        return refused(*map(str, error.problems))
    except Exception as error:
        # One value must never end the watch for all scopes.
        log.exception("Compiling %r failed", path)
        return refused(f"{path}: a fault in keystate kept this from compiling ({error!r}). Please report it")
    if scope.name != name:
        return refused(f"{path}: the key is for {name!r}, but its value says `scope: {scope.name}`. Make them agree")
    if garbled := [pattern for pattern in scope.patterns if not _is_text(patterns.get(pattern, b""))]:
        return refused(f"{path}: the pattern {garbled[0]!r} is not text. Save it as UTF-8, and put it again")
    return Judgement(value, patterns, scope)


def _is_text(value: bytes) -> bool:
    try:
        decode_text(value)
    except UnicodeDecodeError:
        return False
    return True
