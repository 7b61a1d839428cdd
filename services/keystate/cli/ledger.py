"""What the commands for effects, approvals and audits have in common."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import write
from keystate.cli.remote import Remote, run_path

Json = dict[str, Any]
WIDTH = 90


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


ScopeArgument = Annotated[str, typer.Argument(help="The run's scope.")]
RunArgument = Annotated[str, typer.Argument(help="The run's id.")]
EffectArgument = Annotated[str, typer.Argument(help="The effect's id.")]
ScopeFilter = Annotated[str | None, typer.Argument(help="Only this scope.")]
RunFilter = Annotated[str | None, typer.Option(help="Only this run.")]
LimitOption = Annotated[int, typer.Option(min=1, max=1000, help="How many to show, oldest first.")]
FormatOption = Annotated[Format, typer.Option("--format", help="Text for people, or JSON.")]
NameOption = Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who you are. A token says that itself.")]
NoteOption = Annotated[str | None, typer.Option(help="Why; it is kept in the audit trail.")]


def require_name(name: str | None, token: str | None) -> None:
    if not (name or "").strip() and not token:
        raise CannotRun("The audit trail needs to know who you are. Add --as NAME, or give a token.")


def effect_of(remote: Remote, scope: str, run: str, effect: str) -> Json:
    effects: dict[str, Json] = remote.get(run_path(scope, run)).get("effects", {})
    if effect not in effects:
        known = f"It has: {', '.join(map(repr, list(effects)[:10]))}." if effects else "It has none."
        raise CannotRun(f"Run {run!r} has no effect {effect!r}. {known}")
    return effects[effect]


def challenge_lines(challenge: Json, indent: int = 0) -> Iterator[str]:
    yield (
        f"{' ' * indent}{challenge['claim']} at {challenge['edge']}, claimed by {challenge['author'] or 'its sender'} "
        f"and challenged by {challenge['challenger']}, is {challenge['status']}"
    )
    about = {
        "claim": challenge["statement"],
        "against it": challenge["counter_evidence"],
        "missing": challenge["missing_evidence"],
        "answer": challenge["evidence"],
        "closed by": challenge["closed_by"],
        "note": challenge["note"],
    }
    yield from labelled(about, indent + 2)


def through_gate(remote: Remote, event: Json) -> list[Json]:
    """Gives the gate's record and those after it. A refusal is shown, and ends the command with exit code 1."""
    records = remote.send({name: value for name, value in event.items() if value is not None})
    at = next((index for index, record in enumerate(records) if record["kind"] == "gate"), None)
    if at is None:
        raise CannotRun("The server took the event, but its gate gave no answer. Look at the run: keystate status")
    if not records[at]["allowed"]:
        say(["Refused:", *(f"  {reason}" for reason in records[at].get("reasons", ()))])
        raise typer.Exit(1)
    return records[at:]


def say(lines: Iterable[str]) -> None:
    write("".join(f"{_visible(line)}\n" for line in lines))


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def labelled(values: Mapping[str, Any], indent: int = 2, *, as_json: Iterable[str] = ()) -> Iterator[str]:
    """One value a label, never cut short. Those in `as_json` keep their quotes, so that 50 and "50" differ."""
    width, exact = max(map(len, values), default=0), set(as_json)
    for label, value in values.items():
        if value is None:
            continue
        text = value if isinstance(value, str) and label not in exact else json.dumps(value, ensure_ascii=False)
        lines = [text]
        if len(text) > WIDTH and isinstance(value, dict | list):
            lines = list(_broken(value))
        for number, line in enumerate(lines):
            yield f"{' ' * indent}{'' if number else label:<{width}}  {line}"


def listing(page: Json, nothing: str) -> Iterator[str]:
    for row in page["effects"]:
        yield f"{shlex.join([row['scope'], row['run'], row['effect']])}  {row['name'] or 'effect'}, {row['status']}"
        about = {"intent": row["intent"], "why": row["reason"], "since": row["since"], "planned by": row["planned_by"]}
        expires = (row.get("detail") or {}).get("expires_at")
        about |= {"key": row.get("key"), "expires": expires, "owner": row.get("owner")}
        yield from labelled(about, as_json=["intent"])
        yield ""
    more = page["total"] - len(page["effects"])
    yield (
        nothing if not page["total"] else f"{page['total']} in all" + (f"; {more} not shown (--limit)" if more else "")
    )


def _broken(value: Json | list[Any]) -> Iterator[str]:
    if isinstance(value, list):
        return (f"- {json.dumps(item, ensure_ascii=False)}" for item in value)
    return (json.dumps({key: item}, ensure_ascii=False)[1:-1] for key, item in value.items())


def _visible(line: str) -> str:
    """Stricter than other commands: someone may pay on this text, so even a zero-width character is written out."""
    return line if line.isprintable() else "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in line)
