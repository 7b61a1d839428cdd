"""`keystate export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.collector.export import export_line
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.export import stored_entries, stored_records

app = typer.Typer(add_completion=False)


@app.command()
def export(
    data: Annotated[Path, typer.Option(envvar="KEYSTATE_DATA", metavar="DIR", help="The server's data folder.")],
    records: Annotated[bool, typer.Option("--records", help="Write the records instead of the events.")] = False,
) -> None:
    """Write the stored events or records as JSON Lines. The server may be running.

    The events come with the rules, the gaps and the final clock, so `keystate replay` of them gives the records.
    """
    try:
        lines = stored_records(data) if records else map(export_line, stored_entries(data))
        sys.stdout.buffer.writelines(line + b"\n" for line in lines)
        sys.stdout.buffer.flush()
    except StorageError as error:
        raise CannotRun(str(error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotRun(f"Cannot write the export: {error.strerror}.") from None
