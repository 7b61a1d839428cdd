"""`keystate backup`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from keystate.cli.errors import CannotRun
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.export import back_up

app = typer.Typer(add_completion=False)


@app.command()
def backup(
    destination: Annotated[Path, typer.Argument(help="A new folder for the copy.")],
    data: Annotated[Path, typer.Option(envvar="KEYSTATE_DATA", metavar="DIR", help="The server's data folder.")],
) -> None:
    """Copy the database as of one instant, with the tokens, and check the copy. The server may be running."""
    try:
        copy = back_up(data, destination)
    except StorageError as error:
        raise CannotRun(str(error)) from None
    print(f"Wrote {copy} ({decimal(copy.stat().st_size)}). To restore it, serve with --data {destination}.")
