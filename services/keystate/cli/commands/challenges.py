"""`keystate challenges`."""

from collections.abc import Callable
from typing import Annotated

import typer

from keystate.cli import ledger
from keystate.cli.errors import CannotRun
from keystate.cli.remote import Remote, TokenOption, UrlOption, run_path

app = typer.Typer(add_completion=False, no_args_is_help=True, help="List a run's challenged claims, and rule on them.")


@app.command("list")
def list_challenges(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """List a run's challenges, open and closed, oldest first."""
    challenges = Remote(url, token).get(run_path(scope, run))["challenges"]
    if form is ledger.Format.JSON:
        ledger.say_json({"challenges": challenges})
    else:
        ledger.say(
            [line for each in challenges for line in ledger.challenge_lines(each)] or ["No claim is challenged."]
        )


def _ruling(status: str) -> Callable[..., None]:
    def rule(
        scope: ledger.ScopeArgument,
        run: ledger.RunArgument,
        claim: Annotated[str, typer.Argument(help="The claim's id.")],
        edge: Annotated[str | None, typer.Option(help="Only the claim of this edge, if several have its id.")] = None,
        name: ledger.NameOption = None,
        note: ledger.NoteOption = None,
        url: UrlOption = None,
        token: TokenOption = None,
    ) -> None:
        ledger.require_name(name, token)
        remote = Remote(url, token)
        # An event for a mistyped run would start that run.
        if not remote.get(run_path(scope, run))["challenges"]:
            raise CannotRun(f"Run {run!r} has no challenges.")
        event = {"type": "challenge", "scope": scope, "run": run, "claim": claim, "edge": edge, "status": status}
        records = ledger.through_gate(remote, event | {"agent": name, "note": note})
        closed = (record for record in records if record["kind"] == "challenge")
        ledger.say(f"The challenge of {claim} by {record['challenger']} is {status}." for record in closed)

    return rule


app.command("uphold", help="Rule that the claim is wrong, and close its challenges. Exit 1 if refused.")(
    _ruling("upheld")
)
app.command("dismiss", help="Rule that the claim stands, and close its challenges. Exit 1 if refused.")(
    _ruling("dismissed")
)
