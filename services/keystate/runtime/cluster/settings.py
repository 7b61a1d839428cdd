"""The settings of the cluster's services, beyond those that the embedded server has too."""

import re
import ssl
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from keystate.messages.times import SECOND
from keystate.runtime.settings import Duration, Settings, SettingsError

_BROKER = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?", re.ASCII)


class KafkaSettings(Settings):
    kafka: str = "127.0.0.1:9092"
    kafka_tls: bool = False
    kafka_ca: Path | None = None
    kafka_cert: Path | None = None
    kafka_key: Path | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    kafka_user: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_url: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: str = ""
    schema_registry_url: str | None = None
    schema_registry_user: str | None = None
    schema_registry_password: SecretStr | None = None

    prefix: str = "keystate"
    partitions: int = Field(4, ge=1, le=256)
    replication: int | None = Field(None, ge=1, le=32)
    format: Literal["avro", "json"] = "avro"
    session: Duration = Field("6s", ge=SECOND, le=300 * SECOND)  # type: ignore[assignment]
    rules_every: Duration = Field("1d", ge=SECOND)  # type: ignore[assignment]
    retired_after: Duration = Field("1h", ge=SECOND)  # type: ignore[assignment]
    skip_lost: bool = False
    data: Path | None = None

    @field_validator("kafka")
    @classmethod
    def _check_brokers(cls, given: str) -> str:
        brokers = [broker.strip() for broker in given.split(",")]
        if not all((found := _BROKER.fullmatch(broker)) and int(found["port"] or 0) < 65536 for broker in brokers):
            raise ValueError("write the brokers like kafka-1:9092,kafka-2:9092, with no scheme and no password")
        return ",".join(brokers)

    @field_validator("kafka_oauth_url", "schema_registry_url")
    @classmethod
    def _check_url(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(
            rf"https?://{_BROKER.pattern}(/[!-~]*)?", given := given.strip(), re.ASCII
        ):
            raise ValueError("write it like https://host.example.com/path, with no user and no password")
        return given

    @field_validator("kafka_oauth_extensions")
    @classmethod
    def _check_extensions(cls, given: str) -> str:
        if given and not all(re.fullmatch(r" *[A-Za-z]+ *=[ -~]+", pair) for pair in given.split(",")):
            raise ValueError("write them like logicalCluster=lkc-1,identityPoolId=pool-2")
        return given

    @field_validator("prefix")
    @classmethod
    def _check_prefix(cls, given: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", given, re.ASCII):
            raise ValueError("it begins the names of topics, so use letters, digits, '.', '_' and '-'")
        return given

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        given = (self.kafka_sasl, self.kafka_user, self.kafka_password)
        if any(given) and not all(given):
            raise ValueError("To sign in to Kafka, give all of --kafka-sasl, --kafka-user and KEYSTATE_KAFKA_PASSWORD.")
        if (self.kafka_sasl == "OAUTHBEARER") != bool(self.kafka_oauth_url):
            raise ValueError("--kafka-sasl OAUTHBEARER and KEYSTATE_KAFKA_OAUTH_URL, the token endpoint, go together.")
        if bool(self.schema_registry_user) != bool(self.schema_registry_password):
            raise ValueError("Give both KEYSTATE_SCHEMA_REGISTRY_USER and KEYSTATE_SCHEMA_REGISTRY_PASSWORD.")
        if self.kafka_key and not self.kafka_cert:
            raise ValueError("--kafka-key needs its certificate: give --kafka-cert too.")
        return self

    def named(self, name: str) -> str:
        """The full name of a topic, a group or a transactional id."""
        return f"{self.prefix}.{name}"

    @property
    def beat(self) -> float:
        """The seconds between ticks, and between marks. Several fit in a gap, so that a late one is not an outage."""
        return min(SECOND, self.gap / 4) / SECOND

    @property
    def message_bytes(self) -> int:
        """The largest message that keystate writes: a run at its limit, or events that grew when they were escaped."""
        return int(self.max_run_bytes + 8 * self.max_event_bytes)

    @cached_property
    def connection(self) -> dict[str, Any]:
        """The options that every aiokafka client gets. Raises `SettingsError` if a certificate cannot be loaded."""
        from keystate.runtime.cluster.client.oauth import ClientCredentials

        tls = self.kafka_tls or bool(self.kafka_ca or self.kafka_cert)
        plain, signed_in = ("SSL", "SASL_SSL") if tls else ("PLAINTEXT", "SASL_PLAINTEXT")
        return {
            "bootstrap_servers": self.kafka,
            "client_id": self.prefix,
            # A request to join a group is answered only once all members have joined, or their sessions are over.
            "request_timeout_ms": self.session + 10 * SECOND,
            "security_protocol": signed_in if self.kafka_sasl else plain,
            "ssl_context": self._tls_context() if tls else None,
            "sasl_mechanism": self.kafka_sasl or "PLAIN",
            "sasl_plain_username": self.kafka_user,
            "sasl_plain_password": self.kafka_password.get_secret_value() if self.kafka_password else None,
            "sasl_oauth_token_provider": ClientCredentials(self) if self.kafka_oauth_url else None,
        }

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca)
        except OSError as error:
            raise SettingsError(f"--kafka-ca: {self.kafka_ca} is not a readable PEM file ({error.strerror})") from None
        try:
            if self.kafka_cert:
                context.load_cert_chain(self.kafka_cert, self.kafka_key, password="")
        except OSError as error:
            raise SettingsError(
                f"--kafka-cert and --kafka-key must be a PEM certificate and its unencrypted key ({error.strerror})"
            ) from None
        return context
