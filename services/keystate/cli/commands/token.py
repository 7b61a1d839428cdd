"""`keystate token`."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from keystate.cli.errors import CannotRun
from keystate.cli.options.token_store import TokenStore, chosen_store
from keystate.cli.output.terminal import columns, printable, write
from keystate.messages.secrets import PREFIX, TOKEN, masked_text
from keystate.messages.times import DAY, format_time, parse_duration
from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import ANY_AGENT, Role, Token, TokenError, issue

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Create, list and revoke access tokens.")

_LONGEST_NAME = 200
_LONGEST_LIFE = 36_500 * DAY


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


DataOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The embedded server's folder, or KEYSTATE_DATA.")]
EtcdOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A cluster's etcd, or KEYSTATE_ETCD.")]


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The agent or person. Events that it sends carry this as `agent`.")],
    role: Annotated[Role, typer.Option(help="What it may do.")],
    scope: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A scope that it is for; may repeat.", show_default="all")
    ] = None,
    speaks_for: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT", help="Another agent that it may report for, or '*' for any; may repeat."),
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long it lasts, such as 90d.", show_default="for ever")
    ] = None,
    data: DataOption = None,
    etcd: EtcdOption = None,
) -> None:
    """Create a token, and print it only this once. From the first token on, every request needs one."""
    _check_names(name, role, scope or (), speaks_for or ())
    now = _now()
    expires_at = None if expires is None else now + _lifetime(expires)
    token, secret = issue(name, role, now, scopes=scope or None, speaks_for=speaks_for or (), expires_at=expires_at)
    with _opened(data, etcd, must_exist=False) as store:
        new_folder = isinstance(store, TokenFile) and not store.path.parent.exists()
        earlier = store.read()
        store.save([token])
    print(secret, flush=True)
    scopes = ", ".join(token.scopes) if token.scopes else "all scopes"
    _tell(f"Created the token {token.id} for {name}: {role}, {scopes}. Keep it now: only its hash is stored.")
    if new_folder:
        _tell("The data folder is new. If a server is running already, it uses another one.")
    elif not earlier:
        _tell("It is the first, so from now on every request needs a token.")
    if namesakes := [each.id for each in earlier if each.name == name and each.status(now) == "active"]:
        _tell(f"{name} also has {', '.join(namesakes)}, which will work until revoked.")


@app.command("list")
def list_tokens(
    every: Annotated[bool, typer.Option("--all", help="Also those that are revoked or have expired.")] = False,
    form: Annotated[Format, typer.Option("--format", help="Text for people, or JSON.")] = Format.TEXT,
    data: DataOption = None,
    etcd: EtcdOption = None,
) -> None:
    """List the active tokens, without their secrets."""
    with _opened(data, etcd) as store:
        tokens = store.read()
    now = _now()
    rows = [_described(token, now) for token in tokens if every or token.status(now) == "active"]
    if form is Format.JSON:
        print(json.dumps({"sign_in": bool(tokens), "tokens": rows}, indent=2))
    elif rows:
        write("".join(f"{line}\n" for line in _table(rows)))
    elif tokens:
        print("No token is active, so nobody can sign in. --all shows the others.")
    else:
        print("There are no tokens, so there is no sign-in. `keystate token create` makes one.")


@app.command()
def revoke(
    which: Annotated[list[str], typer.Argument(metavar="ID_OR_NAME…", help="A token's id or name, or the token.")],
    data: DataOption = None,
    etcd: EtcdOption = None,
) -> None:
    """Revoke tokens. Running servers refuse them within a second. Sign-in stays on after the last one."""
    now = _now()
    with _opened(data, etcd) as store:
        tokens = store.read()
        chosen = list(dict.fromkeys(_find(word, tokens, now) for word in which))
        if revoked := [replace(token, revoked_at=now) for token in chosen if token.revoked_at is None]:
            store.save(revoked)
    for token in chosen:
        done = "Revoked" if token.revoked_at is None else "Already revoked:"
        write(printable(f"{done} the token {token.id} of {token.name}.") + "\n")
    if not any(token.status(now) == "active" and token not in chosen for token in tokens):
        _tell("No token is active now, so nobody can sign in until you create one.")


@contextmanager
def _opened(data: Path | None, etcd: str | None, *, must_exist: bool = True) -> Iterator[TokenStore]:
    store = chosen_store(data, etcd)
    try:
        if must_exist and isinstance(store, TokenFile) and store.stamp() is None and not store.path.parent.exists():
            raise TokenError(f"There is no folder {store.path.parent}. --data names the folder of `keystate serve`.")
        yield store
    except TokenError as error:
        raise CannotRun(printable(str(error))) from None


def _check_names(name: str, role: Role, scopes: Sequence[str], speaks_for: Sequence[str]) -> None:
    if speaks_for and role is not Role.AGENT:
        raise CannotRun("--speaks-for is only for the role agent. A person always acts under their own name.")
    if ANY_AGENT in scopes:
        raise CannotRun("--scope takes a scope's name. For all scopes, leave it out.")
    for place, names in (("NAME", [name]), ("--scope", scopes), ("--speaks-for", speaks_for)):
        for each in names:
            if TOKEN.search(each):
                raise CannotRun(f"{place} holds a token. It takes a name.")
            if not (0 < len(each) <= _LONGEST_NAME and each.isprintable() and each == each.strip()):
                raise CannotRun(f"{place} takes 1 to {_LONGEST_NAME} visible characters, with no space at either end.")
            if place != "NAME" and "," in each:
                raise CannotRun(f"{place} takes one name. For several, repeat it: {place} a {place} b")
            if place == "--speaks-for" and ANY_AGENT in each and each != ANY_AGENT:
                raise CannotRun("--speaks-for takes a whole name, or '*' alone for any agent.")


def _lifetime(text: str) -> int:
    try:
        length = parse_duration(text)
    except ValueError as error:
        raise CannotRun(printable(masked_text(f"--expires: {error}"))) from None
    if not 0 < length <= _LONGEST_LIFE:
        raise CannotRun("--expires must be above 0 and at most 36500d. For a token that lasts, leave it out.")
    return length


def _find(word: str, tokens: Sequence[Token], now: int) -> Token:
    """A token that was pasted, whole or masked, is found by the id in it."""
    wanted = word.strip().split("_")[1] if word.strip().startswith(PREFIX) else word
    found = [token for token in tokens if token.id == wanted] or [token for token in tokens if token.name == word]
    active = [token for token in found if token.status(now) == "active"]
    if len(active) > 1:
        ids = " ".join(token.id for token in active)
        raise CannotRun(printable(f"{word} has {len(active)} active tokens. Name one or all by id: {ids}"))
    if not found:
        raise CannotRun(printable(f"No token has the id or name {wanted!r}. `keystate token list` shows them."))
    return (active or found)[-1]


def _described(token: Token, now: int) -> dict[str, Any]:
    times = {"created_at": token.created_at, "expires_at": token.expires_at, "revoked_at": token.revoked_at}
    return {
        "id": token.id,
        "name": token.name,
        "role": token.role.value,
        "scopes": token.scopes,
        "speaks_for": token.speaks_for,
        "status": token.status(now),
    } | {field: None if at is None else format_time(at) for field, at in times.items()}


def _table(rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    cells = [["ID", "NAME", "ROLE", "SCOPES", "SPEAKS FOR", "CREATED", "EXPIRES", "STATUS"]]
    for row in rows:
        scopes = "all" if row["scopes"] is None else ", ".join(row["scopes"])
        times = (f"{at[:16]}Z" if at else "never" for at in (row["created_at"], row["expires_at"]))
        texts = row["id"], row["name"], row["role"], scopes, ", ".join(row["speaks_for"]) or "-", *times, row["status"]
        cells.append([printable(text) for text in texts])
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(cell + " " * (width - columns(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _now() -> int:
    return time.time_ns() // 1_000_000
