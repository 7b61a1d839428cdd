"""The flags of the other ways in. `serve` and `service` share them."""

from typing import Annotated

import typer

from keystate.cli.options.server import flag

_ENDS = "End a run when its root OTLP span arrives."

GrpcPort = Annotated[str | None, flag("Ways in", "PORT", "Also take events and OTLP over gRPC; usually 4317.")]
RootEndsRun = Annotated[bool | None, typer.Option("--root-span-ends-run", help=_ENDS, rich_help_panel="Ways in")]
