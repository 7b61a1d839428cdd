"""Calls to whichever member of etcd answers, signed in and with a time-out.

Only aetcd's gRPC stubs are used: its own client has no TLS, and hangs when a watch is refused.
"""

import asyncio
from pathlib import Path
from typing import Any

import grpc
from aetcd import rpc

from keystate.registry.etcd.settings import Endpoint, EtcdSettings

OPTIONS = (
    # etcd drops a client that pings more often than every 5 s.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 400),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
)
RECONNECT_WITHIN = 0.6
UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
STALE_SIGN_IN = ("invalid auth token", "revision of auth store is old", "user name is empty")
ADVICE = {
    "user name is empty": "Set KEYSTATE_ETCD_USER and KEYSTATE_ETCD_PASSWORD.",
    "authentication failed": "Check KEYSTATE_ETCD_USER and KEYSTATE_ETCD_PASSWORD.",
    "permission denied": "The user needs a role that may read and write under KEYSTATE_ETCD_PREFIX.",
    "too large": "Make the value smaller, or raise etcd's --max-request-bytes.",
    "larger than max": "Make the value smaller, or raise etcd's --max-request-bytes.",
    "space exceeded": "Compact and defragment etcd, then disarm its alarm.",
}


class EtcdError(Exception):
    """etcd cannot be reached, or refused. The text says what to check."""


class Connection:
    def __init__(self, settings: EtcdSettings, timeout: float) -> None:
        self._settings = settings
        self._timeout = timeout
        self._endpoints = settings.etcd_endpoints
        self._current = 0
        self._channels: dict[Endpoint, grpc.aio.Channel] = {}
        self._token: str | None = None

    async def call(self, stub: Any, method: str, request: Any) -> Any:
        """Tries each member in turn. A call that timed out may have taken effect, so it must be safe to repeat."""
        failures: dict[str, grpc.aio.AioRpcError] = {}
        for pause in (0, RECONNECT_WITHIN):
            await asyncio.sleep(pause)
            first = self._current
            for step in range(len(self._endpoints)):
                index = (first + step) % len(self._endpoints)
                try:
                    answer = await self._signed_call(self._endpoints[index], stub, method, request)
                except grpc.aio.AioRpcError as error:
                    if error.code() not in UNREACHABLE:
                        raise _refusal(error) from None
                    failures[self._endpoints[index].address] = error
                else:
                    self._current = index
                    return answer
            if any(error.code() == grpc.StatusCode.DEADLINE_EXCEEDED for error in failures.values()):
                break
        raise EtcdError(_unreachable(failures))

    def watch(self) -> Any:
        """A stream to the member that answered last."""
        return rpc.WatchStub(self._channel(self._endpoints[self._current])).Watch(metadata=self._metadata())

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()

    async def _signed_call(self, endpoint: Endpoint, stub: Any, method: str, request: Any) -> Any:
        channel = self._channel(endpoint)
        if self._token is not None:
            try:
                return await self._send(getattr(stub(channel), method), request)
            except grpc.aio.AioRpcError as error:
                if not any(sign in (error.details() or "") for sign in STALE_SIGN_IN):
                    raise
        self._token = await self._sign_in(channel)
        return await self._send(getattr(stub(channel), method), request)

    async def _send(self, method: Any, request: Any) -> Any:
        if isinstance(method, grpc.aio.StreamStreamMultiCallable):
            answers = method(iter([request]), timeout=self._timeout, metadata=self._metadata())
            return [answer async for answer in answers]
        return await method(request, timeout=self._timeout, metadata=self._metadata())

    async def _sign_in(self, channel: grpc.aio.Channel) -> str:
        user, password = self._settings.etcd_user, self._settings.etcd_password
        if not user or not password:
            return ""
        request = rpc.AuthenticateRequest(name=user, password=password.get_secret_value())
        try:
            return str((await rpc.AuthStub(channel).Authenticate(request, timeout=self._timeout)).token)
        except grpc.aio.AioRpcError as error:
            # Passwords can be rolled out before etcd starts to ask for them.
            if "authentication is not enabled" in (error.details() or ""):
                return ""
            raise

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        # Without `hasleader`, a member that is cut off from the others keeps a watch open, and silent, for ever.
        return (("hasleader", "true"), *((("token", self._token),) if self._token else ()))

    def _channel(self, endpoint: Endpoint) -> grpc.aio.Channel:
        if endpoint not in self._channels:
            target, settings = f"dns:///{endpoint.address}", self._settings
            if endpoint.tls:
                files = (settings.etcd_ca, settings.etcd_key, settings.etcd_cert)
                credentials = grpc.ssl_channel_credentials(*map(_read, files))
                self._channels[endpoint] = grpc.aio.secure_channel(target, credentials, OPTIONS)
            else:
                self._channels[endpoint] = grpc.aio.insecure_channel(target, OPTIONS)
        return self._channels[endpoint]


def _read(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise EtcdError(f"Cannot read {path}, which etcd's TLS needs: {error.strerror}.") from None


def _refusal(error: grpc.aio.AioRpcError) -> EtcdError:
    said = (error.details() or error.code().name).removeprefix("etcdserver: ")
    advice = next((advice for sign, advice in ADVICE.items() if sign in said), "")
    return EtcdError(f"etcd refused: {said}. {advice}".rstrip())


def _unreachable(failures: dict[str, grpc.aio.AioRpcError]) -> str:
    places = ", ".join(f"{address} ({_cause(error)})" for address, error in failures.items())
    return f"Cannot reach etcd at {places}. Check that it runs, and KEYSTATE_ETCD with its TLS settings."


def _cause(error: grpc.aio.AioRpcError) -> str:
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return "no answer in time"
    said = error.details() or "unavailable"
    return "connection refused" if "Connection refused" in said else said.rpartition("last error: ")[2]
