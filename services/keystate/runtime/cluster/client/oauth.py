"""Tokens for SASL OAUTHBEARER, by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import asyncio
import threading
import time
from typing import TYPE_CHECKING
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError, SaslAuthenticationFailed
from msgspec import Struct

if TYPE_CHECKING:
    from keystate.runtime.cluster.settings import KafkaSettings

_RENEW_AFTER = 0.8
_TIMEOUT = 5.0


class NoToken(SaslAuthenticationFailed):  # type: ignore[misc]
    """The token endpoint refused. Its first argument tells the operator what to check."""


class _Grant(Struct):
    access_token: str
    expires_in: float = 60


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """One for the process: each new connection asks for a token."""

    def __init__(self, settings: "KafkaSettings") -> None:
        self._settings = settings
        self._turn = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    async def token(self) -> str:
        return self._token if time.time() < self._renew_at else await asyncio.to_thread(self._renew)

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._settings.kafka_oauth_extensions.split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    def _renew(self) -> str:
        with self._turn:
            if (now := time.time()) >= self._renew_at:
                try:
                    grant = self._ask()
                except KafkaConnectionError:
                    if time.time() >= self._expires_at:
                        raise
                    self._renew_at = min(time.time() + _TIMEOUT, self._expires_at)
                else:
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                    self._renew_at = now + _RENEW_AFTER * grant.expires_in
            return self._token

    def _ask(self) -> _Grant:
        import httpx  # Slow to import, and most clusters do without.

        settings = self._settings
        url, scope = str(settings.kafka_oauth_url), settings.kafka_oauth_scope
        secret = settings.kafka_password.get_secret_value() if settings.kafka_password else ""
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        try:
            auth = quote_plus(settings.kafka_user or ""), quote_plus(secret)
            response = httpx.post(url, data=form, auth=auth, headers={"accept": "application/json"}, timeout=_TIMEOUT)
        except httpx.HTTPError as error:
            raise KafkaConnectionError(f"the token endpoint {url} does not answer: {error}") from None
        if response.is_server_error or response.status_code in (408, 429):
            raise KafkaConnectionError(f"the token endpoint {url} answers HTTP {response.status_code}")
        try:
            # Some providers write `expires_in` as text.
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise NoToken(
                f"{url} gave {settings.kafka_user!r} no token (HTTP {response.status_code}). Check --kafka-user, "
                "KEYSTATE_KAFKA_PASSWORD, KEYSTATE_KAFKA_OAUTH_URL and KEYSTATE_KAFKA_OAUTH_SCOPE."
            ) from None
