"""`keystate serve`. Its flags are handed on as text, so that they are read and checked just as the variables are."""

from pathlib import Path
from typing import Annotated

import typer

from keystate import executor
from keystate.cli.errors import CannotRun
from keystate.cli.options import access as access
from keystate.cli.options import inbound as inbound
from keystate.cli.options import server as server
from keystate.cli.options.server import flag
from keystate.rules import RulesError
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.server import run_server
from keystate.runtime.embedded.settings import EmbeddedSettings
from keystate.runtime.logs import configure_logging
from keystate.runtime.settings import SettingsError

app = typer.Typer(add_completion=False)


@app.command()
def serve(
    context: typer.Context,
    rules: Annotated[list[Path] | None, flag(None, "PATH", "A scope file or a folder of them; may repeat.")] = None,
    data: Annotated[Path | None, flag(None, "DIR", "The database's folder; it is created if needed.")] = None,
    host: server.Host = None,
    port: Annotated[str | None, flag(None, "PORT", "The port; 0 picks a free one.", "8470")] = None,
    opa_url: server.OpaUrl = None,
    grpc_port: inbound.GrpcPort = None,
    root_span_ends_run: inbound.RootEndsRun = None,
    no_sign_in: access.NoSignIn = None,
    allowed_hosts: access.AllowedHosts = None,
    tls_cert: access.Certificate = None,
    tls_key: access.PrivateKey = None,
    max_requests_per_second: access.RequestRate = None,
    max_events_per_second: access.EventRate = None,
    request_timeout: access.RequestTimeout = None,
    gap: server.Gap = None,
    grace: server.Grace = None,
    retention: Annotated[str | None, flag("Time", "DURATION", "How long ended runs are kept.", "30d")] = None,
    webhook: server.Webhook = None,
    notify: server.Notify = None,
    public_url: server.PublicUrl = None,
    influx_url: server.InfluxUrl = None,
    influx_org: server.InfluxOrg = None,
    influx_bucket: server.InfluxBucket = None,
    influx_ca: server.InfluxAuthority = None,
    log_level: server.LogLevel = None,
    log_format: server.LogFormat = None,
    max_event_bytes: Annotated[str | None, flag("Limits", "SIZE", "The largest event.", "512KiB")] = None,
    max_value_bytes: Annotated[str | None, flag("Limits", "SIZE", "The largest value of a state.", "64KiB")] = None,
    max_request_bytes: Annotated[
        str | None, flag("Limits", "SIZE", "The largest request, once unzipped.", "16MiB")
    ] = None,
    max_run_bytes: Annotated[
        str | None, flag("Limits", "SIZE", "A run that outgrows this is quarantined.", "4MiB")
    ] = None,
    max_nesting: Annotated[str | None, flag("Limits", "N", "The deepest nesting of JSON in an event.", "64")] = None,
    max_effects_per_run: Annotated[str | None, flag("Limits", "N", "The most effects in one run.", "1000")] = None,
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
