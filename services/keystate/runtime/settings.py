"""The settings that every running service has. Each is a flag, or else a `KEYSTATE_*` variable."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import SettingsConfigDict

from keystate.history.influx.settings import InfluxSettings
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.times import SECOND, format_duration, parse_duration
from keystate.runtime.logs import LogFormat, LogLevel
from keystate.runtime.serving.tls import check_pair

Duration = Annotated[int, BeforeValidator(parse_duration)]
"""Written like `30s`, and held in milliseconds. Write its default as text too."""
Size = Annotated[ByteSize, Field(gt=0)]
"""Written in bytes, or like `512KiB`."""


def at_least(shortest: int) -> AfterValidator:
    def check(length: int) -> int:
        if length < shortest:
            raise ValueError(f"it must be at least {format_duration(shortest)}")
        return length

    return AfterValidator(check)


def _host_names(given: object) -> object:
    if not isinstance(given, str):
        return given
    names = given.replace(",", " ").split()
    if any(sign in name for name in names for sign in "/*@"):
        raise ValueError("write whole names with commas between, like keystate.internal,keystate.example.com")
    return names


class SettingsError(Exception):
    """A flag or variable has a value that cannot be used. The text names it."""


class Settings(InfluxSettings):
    model_config = SettingsConfigDict(env_prefix="KEYSTATE_", env_ignore_empty=True, enable_decoding=False)

    host: str = "127.0.0.1"
    port: int = Field(8470, ge=0, le=65535)
    public_url: str | None = None
    gap: Annotated[Duration, at_least(100)] = Field("10s")  # type: ignore[assignment]
    grace: Duration = Field("30s")  # type: ignore[assignment]
    retention: Annotated[Duration, at_least(SECOND)] = Field("30d")  # type: ignore[assignment]

    grpc_port: int | None = Field(None, ge=0, le=65535)
    root_span_ends_run: bool = False

    no_sign_in: bool = False
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(_host_names)] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_requests_per_second: int = Field(5_000, ge=0, le=10**9)
    max_events_per_second: int = Field(200_000, ge=0, le=10**9)
    request_timeout: Annotated[Duration, at_least(100)] = Field("1m")  # type: ignore[assignment]

    webhook: SecretStr | None = None
    notify: Path | None = None
    opa_url: SecretStr | None = None
    opa_token: SecretStr | None = None

    max_event_bytes: Size = ByteSize(DEFAULT_LIMITS.event_bytes)
    max_value_bytes: Size = ByteSize(DEFAULT_LIMITS.value_bytes)
    max_request_bytes: Size = ByteSize(DEFAULT_LIMITS.request_bytes)
    max_run_bytes: Size = ByteSize(DEFAULT_LIMITS.run_bytes)
    max_nesting: int = Field(DEFAULT_LIMITS.nesting, gt=0, le=200)
    max_effects_per_run: int = Field(DEFAULT_LIMITS.effects_per_run, gt=0)

    log_level: LogLevel = "info"
    log_format: LogFormat = "auto"

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        check_pair(self.tls_cert, self.tls_key)
        return self

    @classmethod
    def read(cls, **flags: Any) -> Self:
        """A flag that is None was not given. Raises `SettingsError`."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise SettingsError("\n".join(_explain(problem) for problem in error.errors())) from None

    @property
    def limits(self) -> Limits:
        return Limits(
            event_bytes=int(self.max_event_bytes),
            value_bytes=int(self.max_value_bytes),
            nesting=self.max_nesting,
            request_bytes=int(self.max_request_bytes),
            effects_per_run=self.max_effects_per_run,
            run_bytes=int(self.max_run_bytes),
        )


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _explain(problem: Any) -> str:
    text = str(problem["msg"]).removeprefix("Value error, ").replace("Field required", "it must be given")
    if not problem["loc"]:
        return text
    name = str(problem["loc"][0])
    return f"--{name.replace('_', '-')} (or KEYSTATE_{name.upper()}): {text}"
