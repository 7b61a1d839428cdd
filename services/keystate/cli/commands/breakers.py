"""`keystate breakers`."""

from typing import Annotated, Any
from urllib.parse import quote

import typer

from keystate.cli import ledger
from keystate.cli.remote import Remote, TokenOption, UrlOption, scope_path

app = typer.Typer(add_completion=False, no_args_is_help=True, help="List, open and close circuit breakers.")

ScopeArgument = Annotated[str, typer.Argument(help="The breaker's scope.")]
BreakerArgument = Annotated[str, typer.Argument(help="The breaker's name.")]
NoteOption = Annotated[str | None, typer.Option(help="Why. The breaker's owner is told.")]


@app.command("list")
def list_breakers(
    scope: ledger.ScopeFilter = None,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Show each breaker's status."""
    remote = Remote(url, token)
    page = remote.get("/v1/breakers", scope=scope)
    if scope and not page["breakers"]:
        remote.get(scope_path(scope))  # A misspelt scope is an error.
    if form is ledger.Format.JSON:
        ledger.say_json(page)
    else:
        lines = [line for breaker in page["breakers"] for line in _told(breaker)]
        ledger.say(lines or ["There are no breakers. Declare them under `breakers` in a scope file."])


@app.command("open")
def open_breaker(
    scope: ScopeArgument,
    breaker: BreakerArgument,
    duration: Annotated[str, typer.Option("--for", help="How long it stays open before it is probed.")] = "1h",
    name: ledger.NameOption = None,
    note: NoteOption = None,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Hold the retries of runs that fail there, and page the breaker's owner."""
    _send(Remote(url, token), scope, breaker, command="open", duration=duration, agent=name, note=note)


@app.command("close")
def close_breaker(
    scope: ScopeArgument,
    breaker: BreakerArgument,
    name: ledger.NameOption = None,
    note: NoteOption = None,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Release the held retries, gradually. It opens again if calls keep failing."""
    _send(Remote(url, token), scope, breaker, command="close", agent=name, note=note)


def _send(remote: Remote, scope: str, breaker: str, **body: str | None) -> None:
    ledger.say(_told(remote.post(f"{scope_path(scope)}/breakers/{quote(breaker, safe='', errors='replace')}", body)))


def _told(breaker: dict[str, Any]) -> list[str]:
    status, opens = breaker["status"].replace("_", " "), breaker["opens"]
    since = f" since {breaker['since']}" if breaker["since"] else ""
    lines = [f"{breaker['scope']} {breaker['name']} ({breaker['kind']} {breaker['target']}): {status}{since}"]
    if breaker["reason"]:
        lines.append(f"  {breaker['reason'][:1].upper()}{breaker['reason'][1:].rstrip('.')}.")
    if breaker["probe_at"]:
        lines.append(f"  It lets probes through at {breaker['probe_at']}.")
    elif status == "closed":
        lines.append(
            f"  {breaker['failures']:,} of {breaker['calls']:,} calls failed in the last {opens['window']}. "
            f"It opens at {opens['failure_rate'] * 100:g}% of at least {opens['min_calls']:,}."
        )
    return lines
