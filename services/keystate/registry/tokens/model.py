"""A token as it is stored: all about it but the secret."""

from collections.abc import Sequence
from enum import StrEnum
from hashlib import sha256
from secrets import token_hex
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from keystate.messages.encoding import decode_text
from keystate.messages.secrets import ID_DIGITS, PREFIX, SECRET_DIGITS

FORMAT = 1
ANY_AGENT = "*"

Stored = TypeVar("Stored")
Instant = Annotated[int, Meta(ge=0, le=253_402_300_799_999)]
"""Epoch milliseconds, up to the year 9999."""


class TokenError(Exception):
    """The tokens cannot be read or changed. The text says where, and what to do."""


class Role(StrEnum):
    AGENT = "agent"
    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"
    ADMIN = "admin"


class Token(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """No field has a default, so that a slip in an edit cannot widen a token."""

    id: str
    sha256: str
    name: Annotated[str, Meta(min_length=1)]
    role: Role
    scopes: tuple[str, ...] | None
    """None for all."""
    speaks_for: tuple[str, ...]
    """The further names that an agent's events may carry."""
    created_at: Instant
    expires_at: Instant | None
    revoked_at: Instant | None
    """A revoked token is kept, so that revoking the last one does not end the sign-in."""

    def status(self, now: int) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and self.expires_at <= now else "active"


def digest(secret: str) -> str:
    """A secret is 160 random bits, so a quick hash without salt is as good as a slow one."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    name: str,
    role: Role,
    now: int,
    *,
    scopes: Sequence[str] | None = None,
    speaks_for: Sequence[str] = (),
    expires_at: int | None = None,
) -> tuple[Token, str]:
    """A new token, and its secret."""
    public = token_hex(ID_DIGITS // 2)
    secret = f"{PREFIX}{public}_{token_hex(SECRET_DIGITS // 2)}"
    token = Token(
        id=public,
        sha256=digest(secret),
        name=name,
        role=role,
        scopes=None if scopes is None else tuple(dict.fromkeys(scopes)),
        speaks_for=tuple(dict.fromkeys(speaks_for)),
        created_at=now,
        expires_at=expires_at,
        revoked_at=None,
    )
    return token, secret


class _Versioned(Struct):
    format: int


def decode_stored(raw: bytes, form: type[Stored], place: str) -> Stored:
    """Raises `TokenError`."""
    try:
        text = decode_text(raw)
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise TokenError(
                f"{place} was written by a newer keystate: its format is {version}, and this one reads up to {FORMAT}. "
                "It has been left as it is. Upgrade keystate."
            )
        return msgspec.json.decode(text, type=form)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise TokenError(
            f"{place} is damaged ({error}). It has been left as it is. "
            "Put a backup in its place, or remove it and create its tokens anew."
        ) from None
