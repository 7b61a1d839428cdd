"""What the `rules` commands share: reaching etcd, and saying what happened."""

import asyncio
import getpass
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Annotated, NoReturn, TypeVar

import typer
from pydantic import ValidationError

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import printable, write
from keystate.registry.etcd import Etcd, EtcdError, EtcdSettings, RulesStore, Status, Version
from keystate.rules import RulesError
from keystate.rules.problems import suggestion

Result = TypeVar("Result")

EtcdOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="host:port or URLs, with commas. Default: KEYSTATE_ETCD, or 127.0.0.1:2379."),
]
AuthorOption = Annotated[
    str | None, typer.Option(envvar="KEYSTATE_AUTHOR", metavar="NAME", help="Who you are. Default: user@host.")
]


def with_store(address: str | None, work: Callable[[RulesStore], Awaitable[Result]]) -> Result:
    return with_etcd(address, lambda etcd: work(RulesStore(etcd)))


def with_etcd(address: str | None, work: Callable[[Etcd], Awaitable[Result]]) -> Result:
    async def connected() -> Result:
        async with Etcd(settings) as etcd:
            return await work(etcd)

    settings = _settings(address)
    try:
        return asyncio.run(connected())
    except EtcdError as error:
        raise CannotRun(printable(str(error))) from None
    except RulesError as error:
        refuse(str(error).split("\n"), "Nothing was changed.")


def _settings(address: str | None) -> EtcdSettings:
    try:
        return EtcdSettings(etcd=address) if address is not None else EtcdSettings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = "".join(f"KEYSTATE_{str(field).upper()}: " for field in problem["loc"])
        name = "--etcd: " if address is not None and problem["loc"] == ("etcd",) else name
        raise CannotRun(name + problem["msg"].removeprefix("Value error, ")) from None


def author_name(given: str | None) -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    return printable(given or f"{user}@{socket.gethostname()}")


def say(*lines: str) -> None:
    write("".join(printable(line) + "\n" for line in lines))


def refuse(reasons: Iterable[str], advice: str) -> NoReturn:
    for line in (*reasons, advice):
        print(printable(line), file=sys.stderr)
    raise typer.Exit(1)


def check_known(scope: str, statuses: Mapping[str, Status]) -> None:
    if scope not in statuses:
        fix = suggestion(scope, statuses, "`keystate rules push PATH` adds one")
        raise CannotRun(printable(f"etcd has no scope named {scope!r}. {fix}"))


def pick_version(scope: str, versions: Sequence[Version], number: int) -> Version:
    for version in versions:
        if version.number == number and version.state != "deleted":
            return version
    raise CannotRun(printable(f"{scope} has no text as version {number}. `keystate rules history {scope}` lists them"))
