"""Where actions go: channels and routes, with every default filled in and every secret read.

Durations are milliseconds. A field that can hold a secret is left out of `repr`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from keystate.messages.records import ActionRecord
from keystate.messages.times import DAY, MINUTE, SECOND

ChannelType = Literal["webhook", "alertmanager", "apprise", "agent"]


class SettingsError(Exception):
    """The notification settings cannot be used. Each line says where, what and how to fix it, and holds no secret."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    name: str
    type: ChannelType
    url: str = field(repr=False)
    signing_keys: tuple[bytes, ...] = field(default=(), repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_file: str | None = None
    timeout: int = 10 * SECOND
    concurrency: int = 16
    give_up_after: int = DAY
    fallback: str | None = None
    fallback_after: int = MINUTE
    group: bool = True
    settle: int = 30 * SECOND
    """How long a grouped page waits before its first update, and after its latest run before its resolve."""
    update_every: int = 5 * MINUTE
    refresh_every: int | None = None
    """For a receiver that forgets a page unless it is repeated."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """Takes the pages that fit all of its filters. An empty filter fits every page."""

    to: tuple[str, ...]
    scopes: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    tiers: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    go_on: bool = False

    def takes(self, action: ActionRecord) -> bool:
        return (
            _fits(action.scope, self.scopes)
            and _fits(action.owner, self.owners)
            and _fits(name_of(action), self.names)
            and (not self.tiers or action.tier in self.tiers)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentRoute:
    """Takes the instructions that reach one agent."""

    to: str
    target: str
    scopes: tuple[str, ...]

    def takes(self, action: ActionRecord) -> bool:
        return action.reaches(self.target) and _fits(action.scope, self.scopes)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    channels: Mapping[str, Channel] = field(default_factory=dict)
    routes: tuple[Route, ...] = ()
    agents: tuple[AgentRoute, ...] = ()
    console_url: str | None = None

    def paged(self, action: ActionRecord) -> list[str]:
        """The channels of the first route that takes a page, and of later ones for as long as each says to go on."""
        names: list[str] = []
        for route in self.routes:
            if route.takes(action):
                names.extend(route.to)
                if not route.go_on:
                    break
        return list(dict.fromkeys(names))

    def instructed(self, action: ActionRecord) -> list[str]:
        return [agent.to for agent in self.agents if agent.takes(action)]


def name_of(action: ActionRecord) -> str:
    """The policy that fired, or the built-in alert."""
    return action.policy or action.command or action.type


def _fits(value: str | None, patterns: tuple[str, ...]) -> bool:
    return not patterns or (value is not None and any(value == p or fnmatchcase(value, p) for p in patterns))
