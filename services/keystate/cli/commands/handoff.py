"""`keystate handoff`."""

from typing import Annotated

import typer

from keystate.cli import ledger
from keystate.cli.remote import Remote, TokenOption, UrlOption, handoff_path

app = typer.Typer(add_completion=False)


@app.command()
def handoff(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    edge: Annotated[str, typer.Argument(help="The edge's name in the rules.")],
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Show the latest allowed handoff at an edge, as its receiver reads it."""
    found = Remote(url, token).get(handoff_path(scope, run, edge))
    if form is ledger.Format.JSON:
        ledger.say_json(found)
        return
    parts = {
        name: found[name] for name in ("payload", "context", "authority", "invariants", "contract_version", "hash")
    }
    head = f"{found['agent'] or 'An agent'} handed off at {edge}, at {found['time']}"
    ledger.say([head, *ledger.labelled(parts, as_json=["payload"])])
