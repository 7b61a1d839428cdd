"""The notification settings file, and the `--webhook` shortcut."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from keystate.executor.settings import secrets, sections
from keystate.executor.settings.model import AgentRoute, Channel, Route, Settings, SettingsError
from keystate.rules.problems import Problems, RulesError
from keystate.rules.syntax.document import read_document, read_text
from keystate.rules.syntax.nodes import Node

SHORTCUT = "--webhook"
SHORTCUT_SECRET = "KEYSTATE_WEBHOOK_SECRET"

_PAGE_TYPES: Mapping[str, type[sections.Section]] = {
    "webhook": sections.Webhook,
    "alertmanager": sections.Alertmanager,
    "apprise": sections.Apprise,
}
_ENTRIES: Mapping[str, type[sections.Section]] = {"routes": sections.Route, "agents": sections.Agent}
_FAULTS = {  # By the key, or else by the start of pydantic's name for the fault.
    "version": "this keystate reads version 1 of the notification settings. Write `version: 1`",
    "tier": "a page has tier 0 (an alert) or 3 (a takeover). Tiers 1 and 2 go to `agents`",
    "concurrency": "expected a whole number from 1 to 256",
    "bool": "expected true or false",
    "string": "expected one value here",
    "too": "an empty list matches nothing. Name at least one value",
}
# YAML reads an unquoted secret that starts with * or ! as an alias or a tag, and its complaint would name it.
_NAMES_A_VALUE = re.compile(r"(?<=\d: ).*(?:no anchor &|the tag |tag handle).*")


def load_settings(path: Path | None, webhook: str | None = None, console_url: str | None = None) -> Settings:
    """The file's channels and routes, and `webhook` for every page besides. The file's `console_url` comes first."""
    try:
        settings = _read_file(Path(path)) if path is not None else Settings()
    except RulesError as error:
        told = _NAMES_A_VALUE.sub("put quotes around a value that starts with * or !", str(error))
        raise SettingsError(told) from None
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


def _read_file(path: Path) -> Settings:
    problems = Problems()
    if root := read_document(read_text(path), problems, str(path)):
        declared = root.child("channels")
        names = declared.value if declared and isinstance(declared.value, dict) else ()
        given = {} if root.value is None else _as_written(root)
        try:
            file = sections.File.model_validate(given, context=sections.Context(path.parent, names))
        except ValidationError as failure:
            for error in failure.errors():
                node, message = _explained(error, root)
                problems.error(node.place(), message)
        else:
            settings = _settings(file, root, problems)
            if not problems.errors:
                return settings
    raise RulesError(problems.in_order())


def _as_written(node: Node) -> Any:
    """Every single value as text, so that a token of digits keeps its leading zeros."""
    if isinstance(node.value, dict):
        return {key: _as_written(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_as_written(child) for child in node.value]
    if node.value is None:
        return None
    return node.value.strip() if isinstance(node.value, str) else node.source.text[node.start : node.end].split()[-1]


def _explained(error: ErrorDetails, root: Node) -> tuple[Node, str]:
    kind, steps = error["type"], error["loc"]
    node = root
    for step in steps:  # Some are pydantic's own, such as a channel's type.
        node = node.child(step) or node
    key = next((step for step in reversed(steps) if isinstance(step, str)), "")
    if kind in ("missing", "union_tag_not_found") and isinstance(node.value, dict | None):
        return node.key or node, f"`{key if kind == 'missing' else 'type'}` is missing here. Add it"
    if kind == "union_tag_invalid":
        node = node.at(["type"])
        return node, sections.unknown("type", node.value if isinstance(node.value, str) else "", _PAGE_TYPES)
    if kind == "extra_forbidden":
        section = sections.File if len(steps) == 1 else _ENTRIES.get(str(steps[0])) or _PAGE_TYPES[str(steps[2])]
        known = [field.alias or name for name, field in section.model_fields.items()]
        return node.key or node, sections.unknown("key", key, known)
    if kind == "value_error":
        place = node.key if key == "[key]" else node.child("env") or node.child("file")
        return place or node, str(error["ctx"]["error"])
    otherwise = "expected a map here, with `key: value` on each line"
    return node, _FAULTS.get(key) or _FAULTS.get(kind.partition("_")[0], otherwise)


def _settings(file: sections.File, root: Node, problems: Problems) -> Settings:
    def object_to(*location: str, problem: str) -> None:
        problems.error((root.at(location).key or root).place(), problem)

    channels = {name: _channel(name, given) for name, given in file.channels.items()}
    for name in channels:
        if cycle := _fallback_cycle(name, channels):
            object_to("channels", name, problem=f"the fallbacks form a cycle: {' -> '.join(cycle)}. Remove one")
    routes = tuple(map(_route, file.routes))
    if "routes" not in file.model_fields_set and channels:
        fallbacks = {channel.fallback for channel in channels.values()}
        routes = (Route(to=tuple(name for name in channels if name not in fallbacks)),)
    agents = []
    for name, agent in file.agents.items():
        if name in channels:
            object_to("agents", name, problem="a channel has this name too. Rename one; `target` can name the agent")
        channels[name] = _channel(name, agent, type="agent", group=False)
        agents.append(AgentRoute(to=name, target=agent.target or name, scopes=tuple(agent.scope)))
    return Settings(channels=channels, routes=routes, agents=tuple(agents), console_url=file.console_url)


def _channel(name: str, given: sections.Sending, **fixed: Any) -> Channel:
    fields = {key: value for key, value in given if value is not None and key not in ("scope", "target")}
    return Channel(name=name, signing_keys=tuple(fields.pop("secret", ())), **fields, **fixed)


def _route(given: sections.Route) -> Route:
    return Route(
        to=tuple(given.to),
        scopes=tuple(given.scope),
        owners=tuple(given.owner),
        names=tuple(given.name),
        tiers=tuple(map(int, given.tier)),
        go_on=given.go_on,
    )


def _fallback_cycle(start: str, channels: Mapping[str, Channel]) -> list[str] | None:
    chain = [start]
    while (following := channels[chain[-1]].fallback) is not None and following not in chain:
        chain.append(following)
    return [*chain, start] if following == start == min(chain) else None
