"""`keystate effects`."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
import typer

from keystate.cli import effect_text, ledger
from keystate.cli.errors import CannotRun
from keystate.cli.remote import Remote, TokenOption, UrlOption, effect_path
from keystate.history.schema import UNSETTLED

app = typer.Typer(add_completion=False, no_args_is_help=True, help="List and settle effects whose outcome is unknown.")


@app.command("list")
def list_effects(
    scope: ledger.ScopeFilter = None,
    run: ledger.RunFilter = None,
    status: Annotated[
        list[str] | None,
        typer.Option(help="A status, `open` or `all`. Can be repeated.", show_default="unsettled"),
    ] = None,
    key: Annotated[str | None, typer.Option(help="Only effects with this once_per key, of any status.")] = None,
    limit: ledger.LimitOption = 50,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """List the effects that were sent and are not settled, or those with another status."""
    wanted = None if "all" in (status or ()) else status or (None if key else ["unsettled"])
    page = Remote(url, token).get("/v1/effects", scope=scope, run=run, status=wanted, key=key, limit=limit)
    if form is ledger.Format.JSON:
        ledger.say_json(page)
    else:
        ledger.say(ledger.listing(page, f"No effect is {' or '.join(wanted or ['known'])}."))


@app.command()
def show(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    effect: ledger.EffectArgument,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Show an effect, the calls that led to it, its refused receipts, and other effects with the same key."""
    detail = Remote(url, token).get(effect_path(scope, run, effect))
    if form is ledger.Format.JSON:
        ledger.say_json(detail)
    else:
        ledger.say(effect_text.lines(detail))


@app.command()
def settle(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    effect: ledger.EffectArgument,
    receipt: Annotated[str | None, typer.Option(help="It happened, and this proves it: text or a JSON object.")] = None,
    not_committed: Annotated[
        bool, typer.Option("--not-committed", help="It did not happen, so an agent may send it again.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="With --not-committed: even if it may be on its way.")] = False,
    overrule: Annotated[
        bool, typer.Option("--overrule", help="With --receipt and --note: even if it fails the effect's checks.")
    ] = False,
    send: Annotated[
        int | None, typer.Option(min=1, help="With --not-committed: which sending you looked up, if it had several.")
    ] = None,
    name: ledger.NameOption = None,
    note: ledger.NoteOption = None,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Say what became of an effect, once you have looked it up on the other side. Exit 1 if that is refused."""
    if (receipt is not None) == not_committed:
        raise CannotRun("Say what became of it, with either --receipt TEXT or --not-committed.")
    if overrule and (receipt is None or not (note or "").strip()):
        raise CannotRun("--overrule needs --receipt, and a --note that says why the receipt is good enough.")
    ledger.require_name(name, token)
    remote = Remote(url, token)
    # A receipt for the wrong effect is not just refused: it puts that effect in human review.
    known = ledger.effect_of(remote, scope, run, effect)
    status, sends = known["status"], known["sends"]
    if status not in UNSETTLED:
        ledger.say([f"{effect} is {status}, so there is nothing to settle."])
        raise typer.Exit(1)
    if not_committed and status == "sent" and not force:
        raise CannotRun(
            f"{effect!r} has only just been sent, and may still arrive; it would then happen twice. "
            "Wait until it is unknown, or add --force if you know that its agent has stopped."
        )
    if not_committed and send is None and sends > 1:
        raise CannotRun(
            f"{effect!r} has been sent {sends} times, and the latest is {status} since {known['since']}. "
            f"If that is the one that did not happen, add --send {sends}."
        )
    claim: dict[str, Any] = {"status": "not_committed", "send": send or sends}
    if receipt is not None:
        claim = {"status": "confirmed", "receipt": _receipt(receipt), "overrule": overrule or None}
    event = {"type": "effect", "scope": scope, "run": run, "effect": effect, "agent": name, "note": note}
    gate, *_ = ledger.through_gate(remote, event | claim)
    ledger.say([f"{effect} is {gate['status']}."])


def _receipt(text: str) -> Any:
    """Only an object is read as JSON: a reference such as 00123 or 1e5 stays as it was typed."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(text, type=dict[str, Any])
    return text
