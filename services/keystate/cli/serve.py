"""`keystate serve`. Its flags are handed on as text, so that they are read and checked just as the variables are."""

from pathlib import Path
from typing import Annotated, Any

import typer

from keystate import executor
from keystate.cli import access_flags as access
from keystate.cli import inbound_flags as inbound
from keystate.cli.errors import CannotRun
from keystate.rules import RulesError
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.server import run_server
from keystate.runtime.embedded.settings import EmbeddedSettings
from keystate.runtime.logs import configure_logging
from keystate.runtime.settings import SettingsError

app = typer.Typer(add_completion=False)


def _flag(panel: str | None, metavar: str, text: str, default: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default or False, rich_help_panel=panel)


@app.command()
def serve(
    context: typer.Context,
    rules: Annotated[list[Path] | None, _flag(None, "PATH", "A scope file or a folder of them; may repeat.")] = None,
    data: Annotated[Path | None, _flag(None, "DIR", "The folder for the database; made if absent.")] = None,
    host: Annotated[str | None, _flag(None, "HOST", "The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[str | None, _flag(None, "PORT", "The port; 0 takes a free one.", "8470")] = None,
    opa_url: Annotated[str | None, _flag(None, "URL", "The OPA server that `opa` validators ask.")] = None,
    grpc_port: inbound.GrpcPort = None,
    root_span_ends_run: inbound.RootEndsRun = None,
    no_sign_in: access.NoSignIn = None,
    allowed_hosts: access.AllowedHosts = None,
    tls_cert: access.Certificate = None,
    tls_key: access.PrivateKey = None,
    max_requests_per_second: access.RequestRate = None,
    max_events_per_second: access.EventRate = None,
    request_timeout: access.RequestTimeout = None,
    gap: Annotated[str | None, _flag("Time", "DURATION", "An outage longer than this is a blind gap.", "10s")] = None,
    grace: Annotated[str | None, _flag("Time", "DURATION", "How long timers wait after a gap.", "30s")] = None,
    retention: Annotated[str | None, _flag("Time", "DURATION", "How long ended runs are kept.", "30d")] = None,
    webhook: Annotated[str | None, _flag("Output", "URL", "Post every alert and takeover here.")] = None,
    notify: Annotated[Path | None, _flag("Output", "FILE", "A file of channels and routes.")] = None,
    public_url: Annotated[str | None, _flag("Output", "URL", "This server's address, for links in pages.")] = None,
    influx_url: Annotated[str | None, _flag("Output", "URL", "Also write history to InfluxDB.")] = None,
    influx_org: Annotated[str | None, _flag("Output", "NAME", "Its organisation.", "keystate")] = None,
    influx_bucket: Annotated[str | None, _flag("Output", "NAME", "Its bucket.", "keystate")] = None,
    influx_ca: Annotated[Path | None, _flag("Output", "FILE", "The certificates to trust for it.")] = None,
    log_level: Annotated[str | None, _flag("Output", "LEVEL", "debug, info, warning or error.", "info")] = None,
    log_format: Annotated[str | None, _flag("Output", "FORMAT", "json or text.", "text on a terminal")] = None,
    max_event_bytes: Annotated[str | None, _flag("Limits", "SIZE", "Of one event.", "512KiB")] = None,
    max_value_bytes: Annotated[str | None, _flag("Limits", "SIZE", "Of a state's value.", "64KiB")] = None,
    max_request_bytes: Annotated[str | None, _flag("Limits", "SIZE", "Of a request, unzipped.", "16MiB")] = None,
    max_run_bytes: Annotated[str | None, _flag("Limits", "SIZE", "Of a run's state.", "4MiB")] = None,
    max_nesting: Annotated[str | None, _flag("Limits", "N", "Levels of JSON in an event.", "64")] = None,
    max_effects_per_run: Annotated[str | None, _flag("Limits", "N", "Effects in one run.", "1000")] = None,
) -> None:
    """Run the embedded server: one process and one SQLite file.

    Each flag is also a variable: --max-nesting is KEYSTATE_MAX_NESTING. --rules and --data must be given.
    """
    try:
        settings = EmbeddedSettings.read(**context.params | {"rules": rules or None})
        configure_logging(settings.log_level, settings.log_format)
        run_server(settings, ready=lambda url: print(f"keystate is serving on {url}", flush=True))
    except (SettingsError, StorageError, RulesError, executor.SettingsError) as error:
        raise CannotRun(str(error)) from None
