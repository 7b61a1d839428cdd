"""`keystate claim`, `release`, `pause`, `resume` and `abort`."""

import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Annotated
from urllib.parse import quote
from uuid import uuid4

import typer

from keystate.cli import ledger
from keystate.cli.errors import CannotRun
from keystate.cli.ledger import Json
from keystate.cli.remote import Remote, TokenOption, UrlOption, run_path

DONE = {"claim": "claimed", "release": "released", "pause": "paused", "resume": "resumed", "abort": "aborted"}

_AS_WANTED = {"not_paused", "already_paused", "not_claimed", "not_in_incident"}
"""Nothing changed since there was nothing left to do, so a repeated command does not fail."""
_MOST_RUNS = 100_000
_RUNS_A_REQUEST = 500
_SECONDS_A_REQUEST = 2


def app_for(command: str, summary: str) -> typer.Typer:
    app = typer.Typer(add_completion=False)

    @app.command(help=f"{summary} Exit 1 if a run refuses it.")
    def control(
        scope: Annotated[str | None, typer.Argument(help="The runs' scope.")] = None,
        runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Their ids.")] = None,
        incident: Annotated[
            str | None, typer.Option(metavar="ID", help="All runs of an incident. `keystate status` lists them.")
        ] = None,
        per_second: Annotated[
            float | None, typer.Option(min=0.1, max=1e6, metavar="N", help="Act on at most this many runs a second.")
        ] = None,
        name: ledger.NameOption = None,
        note: ledger.NoteOption = None,
        form: ledger.FormatOption = ledger.Format.TEXT,
        url: UrlOption = None,
        token: TokenOption = None,
    ) -> None:
        if (scope is not None) if incident else not (scope and runs):
            raise CannotRun(f"Say which runs: `keystate {command} SCOPE RUN...` or `keystate {command} --incident ID`.")
        remote = Remote(url, token)
        fields = {"command": command, "id": uuid4().hex, "agent": name, "note": note}
        fields = {field: value for field, value in fields.items() if value}
        if incident:
            sent = _to_incident(remote, incident, fields, per_second)
        else:
            sent = _to_runs(remote, scope or "", list(dict.fromkeys(runs or ())), fields, per_second)
        results = []
        for result in sent:
            results.append(result)
            if form is ledger.Format.TEXT:
                detail = f": {result['detail']}" if result["detail"] else ""
                ledger.say(
                    [f"{shlex.quote(result['run'])}  {DONE[command] if result['done'] else 'unchanged'}{detail}"]
                )
        done = sum(result["done"] for result in results)
        if form is ledger.Format.JSON:
            ledger.say_json({"results": results, "done": done})
        elif len(results) > 1:
            ledger.say([f"{done:,} of {len(results):,} runs {DONE[command]}."])
        fine = _AS_WANTED | ({"ended"} if command == "abort" else set())
        if any(not result["done"] and result["reason"] not in fine for result in results):
            raise typer.Exit(1)

    return app


def _to_incident(remote: Remote, incident: str, fields: Json, per_second: float | None) -> Iterator[Json]:
    """In short requests, so that each answer shows as it comes, and Ctrl-C spares the remaining runs."""
    path = f"/v1/incidents/{quote(incident, safe='', errors='replace')}"
    runs = [{"run": each["run"], "seq": each["seq"]} for each in remote.get(path, limit=_MOST_RUNS)["members"]]
    size = max(1, min(_RUNS_A_REQUEST, int(per_second * _SECONDS_A_REQUEST))) if per_second else _RUNS_A_REQUEST
    for start in range(0, len(runs), size):
        if start and per_second:
            time.sleep(1 / per_second)
        body = fields | {"runs": runs[start : start + size], "per_second": per_second}
        yield from remote.post(f"{path}/control", body)["results"]


def _to_runs(remote: Remote, scope: str, runs: Sequence[str], fields: Json, per_second: float | None) -> Iterator[Json]:
    # All are looked up first, since an event for a mistyped run would start that run.
    seqs = [remote.get(run_path(scope, run))["seq"] for run in runs]
    for index, (run, seq) in enumerate(zip(runs, seqs, strict=True)):
        if index and per_second:
            time.sleep(1 / per_second)
        records = remote.send({"type": "control", "scope": scope, "run": run, "seq": seq, **fields})
        own = [record for record in records if (record.get("scope"), record.get("run")) == (scope, run)]
        if ignored := next((record for record in own if record["kind"] == "ignored"), None):
            yield {"run": run, "done": False, "reason": ignored["reason"], "detail": ignored["detail"]}
        else:
            claims = (record.get("reason") for record in own if record.get("status") in ("claimed", "released"))
            yield {"run": run, "done": True, "reason": None, "detail": next(claims, None)}
