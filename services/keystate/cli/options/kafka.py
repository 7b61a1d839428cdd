"""The flags that say where a cluster is. Their values are handed on as given, and checked just as the variables are."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options.server import flag

if TYPE_CHECKING:
    from keystate.runtime.cluster.client.connection import Kafka
    from keystate.runtime.cluster.settings import KafkaSettings

T = TypeVar("T")


Brokers = Annotated[str | None, flag("Kafka", "HOST:PORT,…", "The brokers.", "127.0.0.1:9092")]
Prefix = Annotated[str | None, flag("Kafka", "NAME", "The prefix of the cluster's topics and groups.", "keystate")]
Tls = Annotated[bool | None, typer.Option("--kafka-tls", help="Use TLS.", show_default=False, rich_help_panel="Kafka")]
Authority = Annotated[Path | None, flag("Kafka", "FILE", "The certificates to trust; implies TLS.")]
Certificate = Annotated[Path | None, flag("Kafka", "FILE", "A client certificate; implies TLS.")]
PrivateKey = Annotated[Path | None, flag("Kafka", "FILE", "The certificate's private key.")]
Mechanism = Annotated[str | None, flag("Kafka", "NAME", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.")]
User = Annotated[str | None, flag("Kafka", "NAME", "The user; the password is KEYSTATE_KAFKA_PASSWORD.")]


@contextmanager
def cluster_settings(flags: Mapping[str, Any]) -> Iterator["KafkaSettings"]:
    """Takes those of a command's flags that are settings. Within it, what the operator can fix is a `CannotRun`."""
    from keystate.runtime.cluster.errors import Halt
    from keystate.runtime.cluster.settings import KafkaSettings
    from keystate.runtime.settings import SettingsError

    # Or each of its complaints would be printed above our one.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    try:
        yield KafkaSettings.read(**{name: value for name, value in flags.items() if name in KafkaSettings.model_fields})
    except (SettingsError, Halt) as error:
        raise CannotRun(str(error)) from None


def on_cluster(flags: Mapping[str, Any], job: Callable[["Kafka"], Awaitable[T]]) -> T:
    from keystate.runtime.cluster.client.connection import FORBIDDEN, PASSING, connect, forbidden
    from keystate.runtime.cluster.errors import Fenced

    async def connected(settings: "KafkaSettings") -> T:
        try:
            async with connect(settings) as kafka:
                return await job(kafka)
        except FORBIDDEN as error:
            raise forbidden(settings, error) from None
        except (Fenced, *PASSING) as error:
            raise CannotRun(f"Kafka at {settings.kafka} stopped answering ({error!r}). Try again.") from None

    with cluster_settings(flags) as settings:
        return asyncio.run(connected(settings))
