"""The flags that say who may reach the API, and how. `serve` and `service` share them."""

from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.options.server import flag

_OPEN = "Accept requests from other machines without tokens."

NoSignIn = Annotated[bool | None, typer.Option("--no-sign-in", help=_OPEN, rich_help_panel="Access")]
AllowedHosts = Annotated[str | None, flag("Access", "NAME,…", "Other host names to accept while there are no tokens.")]
Certificate = Annotated[Path | None, flag("Access", "FILE", "Serve HTTPS with this certificate chain (PEM).")]
PrivateKey = Annotated[Path | None, flag("Access", "FILE", "The certificate's private key.")]
RequestRate = Annotated[str | None, flag("Access", "N", "The limit for each token; 0 means none.", "5000")]
EventRate = Annotated[str | None, flag("Access", "N", "The limit for each token; 0 means none.", "200000")]
RequestTimeout = Annotated[str | None, flag("Access", "DURATION", "How long a request may take to arrive.", "1m")]
