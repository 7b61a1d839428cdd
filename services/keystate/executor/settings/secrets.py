"""Reads and checks the settings that are secret. A `ValueError` says what is wrong, and never quotes the value."""

import os
import re
from base64 import b64decode
from pathlib import Path

import httpx

from keystate.messages.encoding import as_utf8

LONGEST_SECRET = 16 * 1024
SHORTEST_KEY = 16
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]+")
_OUR_HEADERS = re.compile(r"content-length|transfer-encoding|connection|webhook-(id|timestamp|signature)", re.I)


def from_environment(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value:
        # What is not a variable's name may be the secret itself, put here by mistake.
        named = f"the environment variable {name}" if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else "this variable"
        raise ValueError(f"{named} is not set, or is empty. Set it where keystate runs")
    return value


def from_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LONGEST_SECRET + 1)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not a path"
        raise ValueError(f"cannot read this file: {why}. A relative path starts at the settings file") from None
    value = b"".join(as_utf8([content])).decode(errors="replace").strip()
    if not value or len(content) > LONGEST_SECRET:
        raise ValueError(f"this file is {'too long' if value else 'empty'}. It must hold the secret and nothing else")
    return value


def http_url(text: str) -> str:
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and bool(url.host) and 0 < (url.port or 1) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable or any(character.isspace() for character in text):
        raise ValueError("this is not an HTTP URL. Write it like https://example.com/hook")
    return text


def apprise_url(text: str) -> str:
    try:
        from keystate.executor.channels.apprise import load_service
    except ModuleNotFoundError:
        raise ValueError(
            "this needs keystate's 'apprise' extra. In a checkout, run: pip install '.[apprise]'"
        ) from None
    if load_service(text) is None:
        raise ValueError("Apprise cannot use this URL. It reads like slack://TOKEN_A/TOKEN_B/TOKEN_C or mailto://…")
    return text


def signing_key(text: str) -> bytes:
    encoded = text.removeprefix("whsec_")
    try:
        key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < SHORTEST_KEY:
        raise ValueError(
            f"a signing secret is whsec_ and at least {SHORTEST_KEY} bytes in base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


def header_name(text: str) -> str:
    if not _HEADER_NAME.fullmatch(text):
        raise ValueError("this is not a header's name. Use letters, digits and hyphens")
    if _OUR_HEADERS.fullmatch(text):
        raise ValueError(f"keystate sets {text} itself. Remove it")
    return text


def header_value(text: str) -> str:
    if not _HEADER_VALUE.fullmatch(text):
        raise ValueError("a header's value must be one line of printable ASCII")
    return text
