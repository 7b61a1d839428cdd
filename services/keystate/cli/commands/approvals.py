"""`keystate approvals`."""

import shlex
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from keystate.cli import effect_text, ledger
from keystate.cli.errors import CannotRun
from keystate.cli.ledger import Json
from keystate.cli.remote import Remote, TokenOption, UrlOption, effect_path

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Review the effects that wait for a person.")

HashOption = Annotated[str | None, typer.Option(metavar="HASH", help="As `approvals show` gave it.")]


@app.command("list")
def list_approvals(
    scope: ledger.ScopeFilter = None,
    run: ledger.RunFilter = None,
    limit: ledger.LimitOption = 50,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """List the effects that wait for a decision."""
    page = Remote(url, token).get("/v1/approvals", scope=scope, run=run, limit=limit)
    if form is ledger.Format.JSON:
        ledger.say_json(page)
    else:
        ledger.say(ledger.listing(page, "Nothing waits for approval."))


@app.command()
def show(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    effect: ledger.EffectArgument,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Show an effect's intent and evidence, what led to it, and the command that decides on exactly those."""
    remote = Remote(url, token)
    detail = remote.get(effect_path(scope, run, effect))
    standing = detail["standing"]
    if form is ledger.Format.JSON:
        ledger.say_json(standing | {name: value for name, value in detail.items() if name != "standing"})
        return
    ledger.say(effect_text.lines(detail))
    if standing["status"] == "planned":
        options = ["--intent-hash", standing["intent_hash"], "--evidence-hash", standing["evidence_hash"]]
        options += ["--url", remote.url] if url else []
        options += [] if token else ["--as", "YOUR_NAME"]
        command = shlex.join(["keystate", "approvals", "approve", *options, "--", scope, run, effect])
        ledger.say(["", "To approve exactly this (or the same with `reject`):", f"  {command}"])


def _deciding(decision: str) -> Callable[..., None]:
    def decide(
        scope: ledger.ScopeArgument,
        run: ledger.RunArgument,
        effect: ledger.EffectArgument,
        name: ledger.NameOption = None,
        note: ledger.NoteOption = None,
        intent_hash: HashOption = None,
        evidence_hash: HashOption = None,
        url: UrlOption = None,
        token: TokenOption = None,
    ) -> None:
        ledger.require_name(name, token)
        if (intent_hash is None) != (evidence_hash is None):
            raise CannotRun("Give both --intent-hash and --evidence-hash, or neither to see the effect and be asked.")
        remote = Remote(url, token)
        if intent_hash is None:
            shown = _confirmed(decision, remote.get(effect_path(scope, run, effect)))
            intent_hash, evidence_hash = shown["intent_hash"], shown["evidence_hash"]
        else:
            ledger.effect_of(remote, scope, run, effect)  # An event for a mistyped run would start that run.
        event = {"type": "approval", "scope": scope, "run": run, "effect": effect, "agent": name, "note": note}
        bound = {"decision": decision, "intent_hash": intent_hash, "evidence_hash": evidence_hash}
        ledger.say(_outcome(effect, *ledger.through_gate(remote, event | bound)))

    return decide


for _decision in ("approve", "reject"):
    _help = f"{_decision.capitalize()} an effect. Without hashes, it shows the effect and asks. Exit 1 if refused."
    app.command(_decision, help=_help)(_deciding(_decision))


def _confirmed(decision: str, detail: Json) -> Json:
    standing: Json = detail["standing"]
    if standing["status"] != "planned":
        ledger.say([f"{detail['effect']} is {standing['status']}, and waits for no decision."])
        raise typer.Exit(1)
    ledger.say([*effect_text.lines(detail), ""])
    try:
        answer = input(f"{decision.capitalize()} this? [y/N] ")
    except EOFError:
        raise CannotRun("\nNo answer came. In a script, give --intent-hash and --evidence-hash.") from None
    if answer.strip().lower() not in ("y", "yes"):
        ledger.say(["Nothing was decided."])
        raise typer.Exit(1)
    return standing


def _outcome(effect: str, gate: Json, *later: Json) -> Iterator[str]:
    if gate["status"] == "planned":
        yield f"Your decision is recorded. {effect} still needs a second person's."
        return
    yield f"{effect} is {gate['status']}."
    for record in later:
        if record["kind"] == "effect" and record["effect"] == effect:
            notes = {f"{review['agent']} had noted:": review["note"] for review in record.get("earlier_reviews", ())}
            yield from ledger.labelled({"The agent had recommended:": record.get("recommendation")} | notes, indent=0)
