"""`keystate service`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from keystate.cli.options import access as access
from keystate.cli.options import inbound as inbound
from keystate.cli.options import kafka as k
from keystate.cli.options import server as server
from keystate.cli.options.kafka import cluster_settings
from keystate.cli.options.server import flag
from keystate.runtime.cluster.client.log_throttle import throttle_logs
from keystate.runtime.cluster.main import serve
from keystate.runtime.logs import configure_logging

app = typer.Typer(add_completion=False)


class Service(StrEnum):
    COLLECTOR = "collector"
    ENGINE = "engine"
    EXECUTOR = "executor"
    RECORDER = "recorder"
    API = "api"
    ALL = "all"


PORTS = {"api": 8470, "collector": 8471, "engine": 8472, "executor": 8473, "recorder": 8474}
_SKIP_LOST = "Continue even though Kafka has deleted messages that were not read."


@app.command()
def service(
    context: typer.Context,
    name: Annotated[Service, typer.Argument(metavar="SERVICE", help=f"{', '.join(Service)}.", show_default=False)],
    host: server.Host = None,
    port: Annotated[
        str | None, flag(None, "PORT", "The port for health checks, metrics and the API.", "8470 to 8474")
    ] = None,
    data: Annotated[Path | None, flag(None, "DIR", "Where the API keeps its cache.", "a temporary folder")] = None,
    kafka: k.Brokers = None,
    prefix: k.Prefix = None,
    kafka_tls: k.Tls = None,
    kafka_ca: k.Authority = None,
    kafka_cert: k.Certificate = None,
    kafka_key: k.PrivateKey = None,
    kafka_sasl: k.Mechanism = None,
    kafka_user: k.User = None,
    partitions: Annotated[
        str | None, flag("Topics", "N", "Partitions of a new cluster, which limit the number of engines.", "4")
    ] = None,
    replication: Annotated[str | None, flag("Topics", "N", "The replication factor of new topics.", "up to 3")] = None,
    format: Annotated[str | None, flag("Topics", "FORMAT", "Write records as avro or json.", "avro")] = None,  # noqa: A002
    skip_lost: Annotated[bool | None, typer.Option("--skip-lost", help=_SKIP_LOST, rich_help_panel="Topics")] = None,
    etcd: Annotated[
        str | None, flag("etcd", "HOST:PORT,…", "The etcd servers that hold the rules.", "127.0.0.1:2379")
    ] = None,
    etcd_prefix: Annotated[
        str | None, flag("etcd", "KEY", "The prefix of keystate's keys in etcd.", "/keystate")
    ] = None,
    etcd_user: Annotated[str | None, flag("etcd", "NAME", "The user; the password is KEYSTATE_ETCD_PASSWORD.")] = None,
    etcd_ca: Annotated[Path | None, flag("etcd", "FILE", "The certificates to trust; implies TLS.")] = None,
    etcd_cert: Annotated[Path | None, flag("etcd", "FILE", "A client certificate.")] = None,
    etcd_key: Annotated[Path | None, flag("etcd", "FILE", "The certificate's private key.")] = None,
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
    session: Annotated[
        str | None,
        flag("Time", "DURATION", "A silent process loses its partitions after this. Keep it under --gap.", "6s"),
    ] = None,
    retention: Annotated[
        str | None, flag("Time", "DURATION", "How long new topics and the API keep history.", "30d")
    ] = None,
    webhook: server.Webhook = None,
    notify: server.Notify = None,
    public_url: server.PublicUrl = None,
    influx_url: server.InfluxUrl = None,
    influx_org: server.InfluxOrg = None,
    influx_bucket: server.InfluxBucket = None,
    influx_ca: server.InfluxAuthority = None,
    opa_url: server.OpaUrl = None,
    log_level: server.LogLevel = None,
    log_format: server.LogFormat = None,
) -> None:
    """Run a service of the cluster, or all five in one process. Start more of one to scale it.

    Each flag is also a variable: --kafka-ca is KEYSTATE_KAFKA_CA. The limits of `keystate serve` are variables here.
    """
    names = list(PORTS) if name is Service.ALL else [name.value]
    etcd_flags = {key: value for key, value in context.params.items() if key.startswith("etcd")}
    with cluster_settings(context.params) as settings:
        if "port" not in settings.model_fields_set:
            settings.port = PORTS[names[0]]
        configure_logging(settings.log_level, settings.log_format)
        throttle_logs()
        uvloop.run(serve(names, settings, etcd_flags))
