"""The notification settings file, and the `--webhook` shortcut."""

import os
import re
import ssl
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from keystate.executor.settings import secrets
from keystate.executor.settings.model import AgentRoute, Channel, ChannelType, Route, Settings, SettingsError
from keystate.executor.settings.reader import Reader, unknown
from keystate.messages.times import HOUR, MINUTE, parse_duration
from keystate.rules.problems import RulesError
from keystate.rules.syntax.nodes import Node

SHORTCUT = "--webhook"
SHORTCUT_SECRET = "KEYSTATE_WEBHOOK_SECRET"

_SENDING = ("url", "timeout", "concurrency", "give_up_after")
_PAGING = ("type", "fallback", "fallback_after", "group", "settle", "update_every")
_HTTP = ("headers", "ca_file")
KEYS: Mapping[str, tuple[str, ...]] = {
    "webhook": (*_SENDING, *_PAGING, *_HTTP, "secret"),
    "alertmanager": (*_SENDING, *_PAGING, *_HTTP, "refresh_every"),
    "apprise": (*_SENDING, *_PAGING),
    "agent": (*_SENDING, *_HTTP, "secret", "scope", "target"),
}
DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "alertmanager": {"refresh_every": MINUTE},
    "apprise": {"concurrency": 2},
    "agent": {"give_up_after": HOUR, "group": False},
}
PAGE_TYPES = ("webhook", "alertmanager", "apprise")


def load_settings(path: Path | None, webhook: str | None = None, console_url: str | None = None) -> Settings:
    """The file's channels and routes, and `webhook` for every page besides. The file's `console_url` comes first."""
    try:
        settings = _read_file(Reader(Path(path))) if path is not None else Settings()
    except RulesError:
        raise SettingsError(f"{path}:1:1: there are too many errors to list. Is this the right file?") from None
    settings = replace(settings, console_url=settings.console_url or console_url)
    if not webhook:
        return settings
    return replace(
        settings,
        channels={**settings.channels, SHORTCUT: _shortcut(webhook)},
        routes=(Route(to=(SHORTCUT,), go_on=True), *settings.routes),
    )


def _shortcut(url: str) -> Channel:
    place = SHORTCUT
    try:
        secrets.http_url(url)
        place = SHORTCUT_SECRET
        keys = tuple(map(secrets.signing_key, os.environ.get(SHORTCUT_SECRET, "").split()))
    except ValueError as error:
        raise SettingsError(f"{place}: {error}") from None
    return Channel(name=SHORTCUT, type="webhook", url=url, signing_keys=keys, group=False)


def _read_file(reader: Reader) -> Settings:
    top = reader.fields(reader.open(), ("version", "console_url", "channels", "routes", "agents"), ["version"])
    reader.value(top.get("version"), _version)
    declared = reader.entries(top.get("channels"))
    channels = {name: _page_channel(reader, name, node, declared) for name, node in declared.items()}
    for name, node in declared.items():
        if cycle := _fallback_cycle(name, channels):
            reader.object_to_key(node, f"the fallbacks go round in a circle: {' -> '.join(cycle)}. Remove one")
    routes = tuple(_route(reader, node, declared) for node in reader.items(top.get("routes")))
    if "routes" not in top and channels:
        fallbacks = {channel.fallback for channel in channels.values()}
        routes = (Route(to=tuple(name for name in declared if name not in fallbacks)),)
    agents = []
    for name, node in reader.entries(top.get("agents")).items():
        if name in channels:
            reader.object_to_key(node, "a channel has this name too. Rename one; `target` can give the agent's name")
        given = reader.fields(node, KEYS["agent"], ["url", "scope"])
        channels[name] = _channel(reader, name, node, "agent", given, ())
        target = reader.value(given.get("target"), str) or name
        agents.append(AgentRoute(to=name, target=target, scopes=_filter(reader, given.get("scope"), str)))
    console_url = reader.secret(top.get("console_url"), _console_url)
    if reader.has_problems:
        raise reader.error()
    return Settings(channels=channels, routes=routes, agents=tuple(agents), console_url=console_url)


def _page_channel(reader: Reader, name: str, node: Node, names: Collection[str]) -> Channel:
    kind = reader.value(node.child("type"), _one_of("type", PAGE_TYPES))
    known = KEYS[kind] if kind else dict.fromkeys(key for each in PAGE_TYPES for key in KEYS[each])
    given = reader.fields(node, known, ["type", "url"])
    return _channel(reader, name, node, kind or "webhook", given if kind else {}, names)


def _channel(
    reader: Reader, name: str, node: Node, kind: str, given: Mapping[str, Node], names: Collection[str]
) -> Channel:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        reader.object_to_key(node, "a name is up to 64 letters, digits, dots, hyphens and underscores. Rename this one")
    durations = ("timeout", "give_up_after", "fallback_after", "settle", "update_every", "refresh_every")
    parsers: dict[str, Callable[[str], Any]] = {
        **dict.fromkeys(durations, _duration),
        "concurrency": _concurrency,
        "group": _boolean,
        "fallback": _one_of("channel", names),
        "ca_file": lambda file: _certificates(reader.beside(file)),
    }
    read = {key: reader.value(given.get(key), parse) for key, parse in parsers.items()}
    keys = (reader.secret(item, secrets.signing_key) for item in reader.items(given.get("secret")))
    headers = {
        reader.value(value.key, secrets.header_name) or "": reader.secret(value, secrets.header_value) or ""
        for value in reader.entries(given.get("headers")).values()
    }
    return Channel(
        name=name,
        type=cast(ChannelType, kind),
        url=reader.secret(given.get("url"), secrets.apprise_url if kind == "apprise" else secrets.http_url) or "",
        signing_keys=tuple(filter(None, keys)),
        headers=headers,
        **{**DEFAULTS.get(kind, {}), **{key: value for key, value in read.items() if value is not None}},
    )


def _route(reader: Reader, node: Node, names: Collection[str]) -> Route:
    if not isinstance(node.value, dict):
        reader.object_to(node, "expected a route here, such as `- {owner: billing, to: oncall}`")
        return Route(to=())
    given = reader.fields(node, ("to", "scope", "owner", "tier", "name", "continue"), ["to"])
    return Route(
        to=reader.values(given.get("to"), _one_of("channel", names)),
        scopes=_filter(reader, given.get("scope"), str),
        owners=_filter(reader, given.get("owner"), str),
        names=_filter(reader, given.get("name"), str),
        tiers=_filter(reader, given.get("tier"), _tier),
        go_on=reader.value(given.get("continue"), _boolean) or False,
    )


def _filter(reader: Reader, node: Node | None, parse: Callable[[str], Any]) -> tuple[Any, ...]:
    if node is not None and not reader.items(node):
        reader.object_to(node, "an empty list fits nothing. Name at least one value")
    return reader.values(node, parse)


def _fallback_cycle(start: str, channels: Mapping[str, Channel]) -> list[str] | None:
    chain = [start]
    while (following := channels[chain[-1]].fallback) is not None and following not in chain:
        chain.append(following)
    return [*chain, start] if following == start == min(chain) else None


def _one_of(what: str, known: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in known:
            raise ValueError(unknown(what, text, known))
        return text

    return parse


def _version(text: str) -> None:
    if text not in ("1", "1.0"):
        raise ValueError("this keystate reads version 1 of the notification settings. Write `version: 1`")


def _console_url(text: str) -> str:
    if re.search(r"[@#?]", secrets.http_url(text)):
        raise ValueError("this goes into every page. Leave out any password, query and fragment")
    return text


def _duration(text: str) -> int:
    try:
        length = parse_duration(text)
    except ValueError:
        length = 0
    if not length:
        raise ValueError("expected a duration above zero, like 250ms, 30s, 10m or 1h30m")
    return length


def _concurrency(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 4 and 1 <= int(text) <= 256):
        raise ValueError("expected a whole number from 1 to 256")
    return int(text)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "yes", "no"):
        raise ValueError("expected true or false")
    return text.lower() in ("true", "yes")


def _tier(text: str) -> int:
    if text not in ("0", "3"):
        raise ValueError("a page has tier 0 (an alert) or 3 (a takeover). Tiers 1 and 2 go to `agents`")
    return int(text)


def _certificates(path: Path) -> str:
    try:
        ssl.create_default_context(cafile=path)
    except (OSError, ValueError):
        raise ValueError("cannot read certificates from this file. It must exist and be in PEM format") from None
    return str(path)
