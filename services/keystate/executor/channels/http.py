"""One POST on a kept-alive connection.

This uses httpx's transport and not its client, which logs each URL (often the secret) and keeps cookies. A transport
also follows no redirect, so a signed body and its credentials go to the configured host only.
"""

import asyncio
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from typing import Literal
from urllib.request import getproxies, proxy_bypass

import httpx

from keystate.executor.queues import Answer
from keystate.executor.settings.model import Channel
from keystate.messages.times import SECOND, format_duration, from_datetime

REJECTED = frozenset({400, 410, 413, 415, 422})
BUSY = frozenset({408, 409, 423, 425, 429})
LONGEST_REPLY = 64 * 1024
KEEP_ALIVE_SECONDS = 300


class Poster:
    def __init__(self, channel: Channel, url: httpx.URL) -> None:
        self._url = url.copy_with(username=None, password=None)
        self._timeout = channel.timeout
        self._headers = httpx.Headers({"user-agent": "keystate", "content-type": "application/json"})
        if url.userinfo:
            self._headers["authorization"] = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
        self._headers.update(channel.headers)
        self._connect = partial(
            httpx.AsyncHTTPTransport,
            verify=ssl.create_default_context(cafile=channel.ca_file)
            if channel.ca_file
            else httpx.create_ssl_context(),
            limits=httpx.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_SECONDS),
            proxy=_proxy(url),
        )
        # One connection each: a pool of many polls all of its sockets several times for every request.
        self._idle = [self._connect()]

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Answer:
        request = httpx.Request("POST", self._url, content=body, headers=self._headers)
        request.headers.update(headers)
        response = None
        transport = self._idle.pop() if self._idle else self._connect()
        try:
            async with asyncio.timeout(self._timeout / SECOND):
                response = await transport.handle_async_request(request)
                await _drain(response)
        except (TimeoutError, httpx.HTTPError, OSError) as error:
            # Once the status has come it stands, whatever happens to the rest of the reply.
            if response is None:
                return self._failure(error)
        finally:
            if response is not None:
                await response.aclose()
            self._idle.append(transport)
        return _answer(response)

    async def close(self) -> None:
        for transport in self._idle:
            await transport.aclose()

    def _failure(self, error: Exception) -> Answer:
        """In our own words, as a library's can quote the URL or a header."""
        if isinstance(error, TimeoutError):
            return Answer("busy", f"no answer within {format_duration(self._timeout)}")
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return Answer("unreachable", "its TLS certificate is not trusted; for a private CA, set ca_file")
            if isinstance(cause, ssl.SSLError):
                return Answer("unreachable", "the TLS handshake failed")
            if isinstance(cause, socket.gaierror):
                return Answer("unreachable", "its host name does not resolve")
            cause = cause.__cause__ or cause.__context__
        if isinstance(error, httpx.ConnectError | httpx.ProxyError):
            return Answer("unreachable", "could not connect")
        return Answer("busy", "the connection broke before an answer came")


async def _drain(response: httpx.Response) -> None:
    """A connection can be used again only once its reply has been read."""
    async for _ in response.aiter_raw():
        if response.num_bytes_downloaded > LONGEST_REPLY:
            break


def _answer(response: httpx.Response) -> Answer:
    code = response.status_code
    if 200 <= code < 300:
        return Answer("taken")
    detail = f"HTTP {code}"
    with suppress(ValueError):
        detail += f" {HTTPStatus(code).phrase}"
    if (status := status_of(code)) == "busy":
        return Answer("busy", detail, retry_after(response.headers.get("retry-after"), time.time()))
    if 300 <= code < 400:
        return Answer("denied", f"{detail}; redirects are not followed, so give the final URL")
    return Answer(status, detail)


def status_of(code: int) -> Literal["busy", "rejected", "denied"]:
    """Of an answer that is no success."""
    return "busy" if code >= 500 or code in BUSY else "rejected" if code in REJECTED else "denied"


def retry_after(header: str | None, now: float) -> int | None:
    """Milliseconds, from a number of seconds or an HTTP date."""
    if header is None:
        return None
    with suppress(ValueError, OverflowError):
        return max(round(float(header) * SECOND), 0)
    with suppress(ValueError, OverflowError):
        return max(from_datetime(parsedate_to_datetime(header)) - round(now * SECOND), 0)
    return None


def _proxy(url: httpx.URL) -> str | None:
    if url.host in ("localhost", "::1") or url.host.startswith("127.") or proxy_bypass(url.host):
        return None
    proxy = getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
