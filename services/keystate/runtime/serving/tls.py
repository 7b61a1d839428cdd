"""Checks a server's certificate and key before anything listens."""

import ssl
from pathlib import Path


def check_pair(cert: Path | None, key: Path | None) -> None:
    """Raises `ValueError`, whose text names the flag."""
    if cert is None and key is None:
        return
    if cert is None or key is None:
        raise ValueError("--tls-cert and --tls-key go together: give both. They may name the same file.")
    _require("--tls-cert", cert, b"CERTIFICATE-----", "certificate")
    if b"ENCRYPTED" in _require("--tls-key", key, b"PRIVATE KEY-----", "private key"):
        raise ValueError(f"--tls-key: {key} has a passphrase. Write it without one: openssl pkey -in KEY -out NEW")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED", "KEY_TYPE_MISMATCH"):
            raise ValueError(f"--tls-key: {key} is not the key of the first certificate in {cert}.") from None
        raise ValueError(f"--tls-cert and --tls-key: {cert} or {key} cannot be used ({error.strerror}).") from None


def _require(flag: str, path: Path, mark: bytes, what: str) -> bytes:
    if "-----BEGIN" in str(path):
        # Any other error would repeat it, key and all.
        raise ValueError(f"{flag} takes the path of a file, and not its content.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{flag}: cannot read {path}: {error.strerror}.") from None
    if mark not in content:
        raise ValueError(f"{flag}: {path} holds no {what} in PEM form.")
    return content
