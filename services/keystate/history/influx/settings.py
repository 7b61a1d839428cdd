"""Where InfluxDB is, and how to sign in to it."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class InfluxSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KEYSTATE_", env_ignore_empty=True, hide_input_in_errors=True)

    influx_url: str | None = None
    """Without it nothing is written."""
    influx_token: SecretStr | None = None
    influx_org: str = "keystate"
    influx_bucket: str = "keystate"
    influx_ca: Path | None = None

    @field_validator("influx_url")
    @classmethod
    def _web_address(cls, given: str | None) -> str | None:
        if given is None:
            return None
        if "@" in given:
            raise ValueError("the address cannot hold a password: set KEYSTATE_INFLUX_TOKEN")
        try:
            url = urlsplit(given.strip())
            usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query
        except ValueError:
            usable = False
        if not usable:
            raise ValueError(f"{given!r} is not an address of InfluxDB. Write it like http://127.0.0.1:8086")
        return given.strip().rstrip("/")

    @field_validator("influx_token")
    @classmethod
    def _fits_a_header(cls, given: SecretStr | None) -> SecretStr | None:
        token = given.get_secret_value().strip() if given else ""
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token holds a line break or a character outside ASCII. Copy it again")
        return SecretStr(token) if token else None

    @field_validator("influx_ca")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            if path:
                ssl.create_default_context(cafile=path)
        except OSError as error:
            raise ValueError(f"cannot read certificates from {path}: {error.strerror}") from None
        return path
