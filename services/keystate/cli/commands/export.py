"""`keystate export`."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options import kafka as k
from keystate.collector.files.export import export_line
from keystate.messages.records import encode_record
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.export import stored_entries, stored_records, trimmed_runs

app = typer.Typer(add_completion=False)

_PARTITION = "Write only this partition's log, just as its engine read it."


@app.command()
def export(
    context: typer.Context,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The embedded server's data folder.")] = None,
    records: Annotated[bool, typer.Option("--records", help="Write the records instead of the events.")] = False,
    kafka: Annotated[str | None, k.flag("Kafka", "HOST:PORT,…", "Export the cluster on these brokers.")] = None,
    partition: Annotated[int | None, k.flag("Kafka", "N", _PARTITION)] = None,
    prefix: k.Prefix = None,
    kafka_tls: k.Tls = None,
    kafka_ca: k.Authority = None,
    kafka_cert: k.Certificate = None,
    kafka_key: k.PrivateKey = None,
    kafka_sasl: k.Mechanism = None,
    kafka_user: k.User = None,
) -> None:
    """Write the stored events or records as JSON Lines. The server or cluster may be running.

    The events come with the rules, the gaps and the final clock, so `keystate replay` of them gives the records.
    Without --data or --kafka, KEYSTATE_DATA is used, or else KEYSTATE_KAFKA.
    """
    if not (data or kafka) and (folder := os.environ.get("KEYSTATE_DATA")):
        data = Path(folder)
    if (data and kafka) or not (data or kafka or os.environ.get("KEYSTATE_KAFKA")):
        raise CannotRun("Give either --data DIR for an embedded server, or --kafka HOST:PORT for a cluster.")
    if partition is not None and (data or records):
        raise CannotRun("--partition picks the events of a cluster: give it with --kafka, and without --records.")
    if data is None:
        _export_cluster(context.params, partition, records=records)
        return
    try:
        _write(stored_records(data) if records else map(export_line, stored_entries(data)))
        for scope, run, since in trimmed_runs(data):
            print(
                f"The run {run!r} of {scope!r} outlasted --retention, so its events before {since} are gone. "
                "A replay starts it there, and can judge it differently.",
                file=sys.stderr,
            )
    except StorageError as error:
        raise CannotRun(str(error)) from None


def _export_cluster(flags: Mapping[str, Any], partition: int | None, *, records: bool) -> None:
    from keystate.runtime.cluster import export as cluster

    with k.cluster_settings(flags) as settings:
        if records:
            _write(map(encode_record, cluster.stored_records(settings)))
        elif partition is None:
            _write(map(export_line, cluster.stored_entries(settings)))
        else:
            _write(map(export_line, cluster.partition_entries(settings, partition)))


def _write(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(line + b"\n" for line in lines)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotRun(f"Cannot write the export: {error.strerror}.") from None
