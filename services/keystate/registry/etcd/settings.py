"""Where etcd is, and how to sign in to it."""

from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

CLIENT_PORT = 2379


class Endpoint(NamedTuple):
    address: str
    tls: bool


class EtcdSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KEYSTATE_", env_ignore_empty=True, hide_input_in_errors=True)

    etcd: str = f"127.0.0.1:{CLIENT_PORT}"
    etcd_prefix: str = "/keystate"
    etcd_user: str | None = None
    etcd_password: SecretStr | None = None
    etcd_ca: Path | None = None
    etcd_cert: Path | None = None
    etcd_key: Path | None = None

    @property
    def etcd_endpoints(self) -> list[Endpoint]:
        return _endpoints(self.etcd, tls=bool(self.etcd_ca or self.etcd_cert))

    @field_validator("etcd")
    @classmethod
    def _readable_endpoints(cls, given: str) -> str:
        _endpoints(given, tls=False)
        return given

    @field_validator("etcd_ca", "etcd_cert", "etcd_key")
    @classmethod
    def _readable_pem(cls, path: Path | None) -> Path | None:
        try:
            if path and b"-----BEGIN" not in path.read_bytes():
                raise ValueError(f"{path} is not a PEM file")
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        return path

    @model_validator(mode="after")
    def _etcd_pairs(self) -> Self:
        if bool(self.etcd_cert) != bool(self.etcd_key):
            raise ValueError("KEYSTATE_ETCD_CERT and KEYSTATE_ETCD_KEY go together: set both")
        if bool(self.etcd_user) != bool(self.etcd_password):
            raise ValueError("KEYSTATE_ETCD_USER and KEYSTATE_ETCD_PASSWORD go together: set both")
        if (self.etcd_ca or self.etcd_cert) and not all(endpoint.tls for endpoint in self.etcd_endpoints):
            raise ValueError("a certificate is set, but KEYSTATE_ETCD has an http:// address: write https://")
        return self


def _endpoints(given: str, *, tls: bool) -> list[Endpoint]:
    if "@" in given:
        raise ValueError("an address cannot hold a password: set KEYSTATE_ETCD_USER and KEYSTATE_ETCD_PASSWORD")
    return [_endpoint(part, tls) for part in given.replace(",", " ").split() or [""]]


def _endpoint(text: str, tls: bool) -> Endpoint:
    try:
        url = urlsplit(text if "://" in text else f"{'https' if tls else 'http'}://{text}")
        host, port = url.hostname, url.port or CLIENT_PORT
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https") or url.path.strip("/"):
        raise ValueError(
            f"{text!r} is not an address of etcd. Write host:port or https://host:port, with commas between"
        )
    return Endpoint(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", url.scheme == "https")
