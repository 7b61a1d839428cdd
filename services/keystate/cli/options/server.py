"""The flags for the address, time and output of a server. `serve` and `service` share them."""

from pathlib import Path
from typing import Annotated, Any

import typer


def flag(panel: str | None, metavar: str, text: str, default: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default or False, rich_help_panel=panel)


Host = Annotated[str | None, flag(None, "HOST", "The address to listen on.", "127.0.0.1")]
OpaUrl = Annotated[str | None, flag(None, "URL", "The OPA server that `opa` validators ask.")]
Gap = Annotated[str | None, flag("Time", "DURATION", "A longer outage of keystate raises the blind alert.", "10s")]
Grace = Annotated[
    str | None, flag("Time", "DURATION", "How long timers and policies wait after such an outage.", "30s")
]
Webhook = Annotated[str | None, flag("Output", "URL", "Post every alert and takeover here.")]
Notify = Annotated[Path | None, flag("Output", "FILE", "A file of channels and routes.")]
PublicUrl = Annotated[str | None, flag("Output", "URL", "The API's address, for links in pages.")]
InfluxUrl = Annotated[str | None, flag("Output", "URL", "Also write history to InfluxDB.")]
InfluxOrg = Annotated[str | None, flag("Output", "NAME", "InfluxDB's organisation.", "keystate")]
InfluxBucket = Annotated[str | None, flag("Output", "NAME", "InfluxDB's bucket.", "keystate")]
InfluxAuthority = Annotated[Path | None, flag("Output", "FILE", "The certificates to trust for InfluxDB.")]
LogLevel = Annotated[str | None, flag("Output", "LEVEL", "debug, info, warning or error.", "info")]
LogFormat = Annotated[str | None, flag("Output", "FORMAT", "json or text.", "text on a terminal")]
