"""`keystate rejected`."""

import base64
import json
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options import kafka as k
from keystate.cli.options.kafka import on_cluster
from keystate.cli.output.terminal import printable, write
from keystate.runtime.cluster.client.connection import Kafka
from keystate.runtime.cluster.resend import obstacle, resend
from keystate.runtime.cluster.topics.rejects import Reject, waiting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    help="Show and resend what a cluster rejected. The embedded server lists its own at GET /v1/rejected.",
)

_SHOWN = 300
ScopeOption = Annotated[str | None, typer.Option(metavar="NAME", help="Only messages for this scope.")]


class Form(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"


@app.command("list")
def list_rejected(
    context: typer.Context,
    scope: ScopeOption = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Show the latest N; 0 shows all.")] = 50,
    form: Annotated[Form, typer.Option("--format", help="jsonl gives each message whole.")] = Form.TEXT,
    kafka: k.Brokers = None,
    prefix: k.Prefix = None,
    kafka_tls: k.Tls = None,
    kafka_ca: k.Authority = None,
    kafka_cert: k.Certificate = None,
    kafka_key: k.PrivateKey = None,
    kafka_sasl: k.Mechanism = None,
    kafka_user: k.User = None,
) -> None:
    """Show rejected messages with their reasons, oldest first. Those that were sent again are left out."""
    found = _of_scope(on_cluster(context.params, waiting), scope)
    shown = found[-limit:]
    if form is Form.JSONL:
        write("".join(f"{json.dumps(_as_data(reject))}\n" for reject in shown))
    elif not found:
        write("Nothing is rejected.\n")
    else:
        more = f"The latest {len(shown):,} of {len(found):,}. --limit 0 shows all.\n" if shown != found else ""
        write("".join(map(_as_text, shown)) + more)


@app.command()
def retry(
    context: typer.Context,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Ids from `keystate rejected list`.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Send all rejected messages again.")] = False,
    scope: ScopeOption = None,
    kafka: k.Brokers = None,
    prefix: k.Prefix = None,
    kafka_tls: k.Tls = None,
    kafka_ca: k.Authority = None,
    kafka_cert: k.Certificate = None,
    kafka_key: k.PrivateKey = None,
    kafka_sasl: k.Mechanism = None,
    kafka_user: k.User = None,
) -> None:
    """Send rejected messages again, once the rules are fixed. Each keeps the time at which it was first sent.

    Exits 1 if one that was named by its id cannot be sent again.
    """
    if not (ids or everything or scope):
        raise CannotRun("Say which to send again: their ids from `keystate rejected list`, --scope NAME, or --all.")

    async def send_again(cluster: Kafka) -> tuple[int, list[str]]:
        chosen = _chosen(_of_scope(await waiting(cluster), scope), ids)
        obstacles = {reject.id: why for reject in chosen if (why := obstacle(reject, cluster.settings.limits))}
        await resend(cluster, [reject for reject in chosen if reject.id not in obstacles])
        return len(chosen) - len(obstacles), [f"{name} stays: {printable(why)}\n" for name, why in obstacles.items()]

    sent, stayed = on_cluster(context.params, send_again)
    write(f"{''.join(stayed)}Sent {sent:,} again.\n")
    if ids and stayed:
        raise typer.Exit(1)


def _of_scope(rejects: list[Reject], scope: str | None) -> list[Reject]:
    return [reject for reject in rejects if scope in (None, reject.scope)]


def _chosen(rejects: list[Reject], ids: Sequence[str] | None) -> list[Reject]:
    if unknown := sorted(set(ids or ()) - {reject.id for reject in rejects}):
        raise CannotRun(
            f"No rejected message is waiting with the id {printable(unknown[0])!r}. See `keystate rejected list`."
        )
    return [reject for reject in rejects if not ids or reject.id in ids]


def _as_text(reject: Reject) -> str:
    start = reject.raw[:_SHOWN].decode(errors="backslashreplace")
    rest = f"… ({reject.size:,} bytes)" if reject.size > _SHOWN else ""
    lines = (f"{reject.id}  {reject.time}  {reject.where}", f"  {reject.reason}", f"  {start}{rest}")
    return "".join(f"{printable(line)}\n" for line in lines)


def _as_data(reject: Reject) -> dict[str, Any]:
    fields = ("id", "time", "reason", "where", "scope", "run", "size", "sha256")
    data = {name: value for name in fields if (value := getattr(reject, name)) is not None}
    try:
        return data | {"raw": reject.raw.decode()}
    except UnicodeDecodeError:
        return data | {"raw_base64": base64.b64encode(reject.raw).decode()}
