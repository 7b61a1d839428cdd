"""The flags that say who may reach the API, and how. `serve` and `service` share them."""

from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.options.server import flag

_OPEN = "Serve beyond this machine although no token exists."

NoSignIn = Annotated[bool | None, typer.Option("--no-sign-in", help=_OPEN, rich_help_panel="Access")]
AllowedHosts = Annotated[str | None, flag("Access", "NAME,…", "Further names to answer to while no token exists.")]
Certificate = Annotated[Path | None, flag("Access", "FILE", "Serve HTTPS with this certificate chain (PEM).")]
PrivateKey = Annotated[Path | None, flag("Access", "FILE", "Its key.")]
RequestRate = Annotated[str | None, flag("Access", "N", "For each token; 0 is no limit.", "5000")]
EventRate = Annotated[str | None, flag("Access", "N", "For each token; 0 is no limit.", "200000")]
RequestTimeout = Annotated[str | None, flag("Access", "DURATION", "How long a request may take to arrive.", "1m")]
