"""`keystate notify`: checks the notification settings, and tries a route."""

import asyncio
import time
import uuid
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import printable, write
from keystate.executor import Settings, SettingsError, load_settings
from keystate.executor.settings.model import Route
from keystate.executor.trial import trial_action, try_channels
from keystate.messages.times import SECOND

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Check the notification settings, and try a route.")

File = Annotated[
    Path | None, typer.Option("--notify", envvar="KEYSTATE_NOTIFY", metavar="FILE", help="The settings file.")
]
Webhook = Annotated[
    str | None, typer.Option(envvar="KEYSTATE_WEBHOOK", metavar="URL", help="A webhook that takes every page.")
]


@app.command()
def check(notify: File = None, webhook: Webhook = None) -> None:
    """Validate the settings and list their routes. Nothing is sent."""
    settings = _load(notify, webhook)
    for route in settings.routes:
        _say(f"{_pages_of(route)} -> {', '.join(route.to) or 'nobody'}{', and on' if route.go_on else ''}")
    for agent in settings.agents:
        _say(f"instructions for {agent.target} in {', '.join(agent.scopes)} -> {agent.to}")
    for channel in settings.channels.values():
        if channel.fallback:
            _say(f"pages that {channel.name} cannot take -> {channel.fallback}")
    if not any(route.to and not _filters(route) for route in settings.routes):
        _say("Warning: no route takes every page, so some may reach nobody. End the routes with `- to: CHANNEL`.")


@app.command("test")
def try_route(
    notify: File = None,
    webhook: Webhook = None,
    scope: Annotated[str, typer.Option(help="The scope of the test page.")] = "test",
    owner: Annotated[str | None, typer.Option(help="Its owner.")] = None,
    tier: Annotated[int, typer.Option(help="0 for an alert, 3 for a takeover.")] = 0,
    name: Annotated[str, typer.Option(help="Its policy or built-in alert.")] = "notify_test",
    channel: Annotated[
        list[str] | None, typer.Option(help="Try this channel or agent, whatever the routes say. Can be repeated.")
    ] = None,
) -> None:
    """Send a test page, and then its resolve, along the routes. Exit 1 if one is not delivered."""
    if tier not in (0, 3):
        raise CannotRun("--tier is 0 for an alert or 3 for a takeover. To try an agent's URL, use --channel NAME.")
    settings = _load(notify, webhook)
    action = trial_action(f"test-{uuid.uuid4().hex[:12]}", scope, owner, tier, name, round(time.time() * SECOND))
    names = channel or settings.paged(action)
    for each in names:
        if each not in settings.channels:
            raise CannotRun(f"No channel is named {each!r}. Use one of: {', '.join(settings.channels)}.")
    if not names:
        _say(f"No channel takes a tier {tier} page of scope {scope!r} and owner {owner!r}, so nobody would be told.")
        raise typer.Exit(1)
    answers = asyncio.run(try_channels(settings, names, action))
    for message, answer in answers:
        outcome = "delivered" if answer.status == "taken" else f"NOT delivered: {answer.detail}"
        _say(f"{message.channel}: {message.kind} {outcome}")
    if any(answer.status != "taken" for _, answer in answers):
        raise typer.Exit(1)


def _say(line: str) -> None:
    write(f"{printable(line)}\n")


def _load(path: Path | None, webhook: str | None) -> Settings:
    if path is None and not webhook:
        raise CannotRun("Say where pages go: --notify FILE, or --webhook URL.")
    try:
        return load_settings(path, webhook)
    except SettingsError as error:
        raise CannotRun(str(error)) from None


def _filters(route: Route) -> list[str]:
    filters = {"scope": route.scopes, "owner": route.owners, "tier": route.tiers, "name": route.names}
    return [f"{name} {' or '.join(map(str, values))}" for name, values in filters.items() if values]


def _pages_of(route: Route) -> str:
    filters = _filters(route)
    return f"pages of {', '.join(filters)}" if filters else "every page that comes this far"
