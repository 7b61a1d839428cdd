"""keystate's routes, over the standard library's HTTP client, which imports far more quickly than any other."""

import http.client
import os
import socket
import ssl
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from threading import Event
from urllib.parse import quote, urlsplit

import msgspec

from keystate.sdk.transport.link import Json, LinkError, Query, RunKey, Stop, records_query
from keystate.sdk.values import encode

_IDLE_CONNECTIONS = 16
_LONGEST_RETRY_AFTER = 300.0


def trusting_context() -> ssl.SSLContext:
    """It trusts the authority in KEYSTATE_TLS_CA, or else the system's. Raises `ValueError`."""
    authority = os.environ.get("KEYSTATE_TLS_CA") or None
    try:
        return ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise ValueError(f"KEYSTATE_TLS_CA must be the path of a PEM file of certificates ({error.strerror})") from None


class HttpLink:
    """Safe across threads: each request has a kept-alive connection to itself."""

    def __init__(self, url: str, token: str | None, tls: ssl.SSLContext | None) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or " " in url:
            raise ValueError("keystate's address must look like http://127.0.0.1:8470. Check `url` or KEYSTATE_URL")
        self._host = parts.hostname
        self._prefix = parts.path.rstrip("/")
        self._address = f"{parts.scheme}://{parts.netloc}"
        self._tls = (tls or trusting_context()) if parts.scheme == "https" else None
        self._headers = {"Content-Type": "application/x-ndjson", "User-Agent": "keystate-sdk"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("The token has characters that no token has. Check `token` or KEYSTATE_TOKEN")
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle: deque[http.client.HTTPConnection] = deque()

    def post(self, events: Sequence[bytes], *, wait: bool, timeout: float, follow: Query | None = None) -> Json:
        query = ("?wait=true" if wait else "") + (f"&follow={quote(encode(follow.body))}" if wait and follow else "")
        answer = self._request(
            f"/v1/events{query}", timeout, body=b"\n".join(events), sent=follow.sent if follow else None
        )
        if "accepted" not in answer:
            raise LinkError(f"{self._address} does not answer like keystate")
        return answer

    def standing(self, scope: str, run: str, timeout: float) -> Json | None:
        return self._of_run(scope, run, "", timeout)

    def received(self, scope: str, run: str, edge: str, timeout: float) -> Json | None:
        return self._of_run(scope, run, f"/handoffs/{quote(edge, safe='')}", timeout)

    def _of_run(self, scope: str, run: str, path: str, timeout: float) -> Json | None:
        try:
            return self._request(f"/v1/scopes/{quote(scope, safe='')}/runs/{quote(run, safe='')}{path}", timeout)
        except LinkError as error:
            if error.status == 404:
                return None
            raise

    def records(
        self, after: Mapping[RunKey, int], kinds: Sequence[str], wait: float, stop: Stop, timeout: float
    ) -> tuple[list[Json], bool]:
        body = encode(records_query(after, kinds) | {"wait": f"{round(wait * 1000)}ms"})
        answer = self._request("/v1/records", wait + timeout, body=body, stop=stop)
        if "records" not in answer:
            raise LinkError(f"{self._address} does not answer like keystate")
        return answer["records"], answer["more"]

    def get(self, path: str, timeout: float, stop: Stop | None = None) -> Json:
        return self._request(path, timeout, stop=stop)

    def probe(self, scope: str) -> None:
        """Raises `LinkError`, with the status 404 if keystate does not have the scope."""
        self._request(f"/v1/scopes/{quote(scope, safe='')}/runs/probe/actions", 10)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def forked(self) -> None:
        self.close()  # This closes only the child's descriptors, and says nothing on the wire.

    def _request(
        self,
        path: str,
        timeout: float,
        *,
        body: bytes | None = None,
        stop: Stop | None = None,
        sent: Event | None = None,
    ) -> Json:
        stop = stop or Stop()
        while True:
            connection = self._connection()
            reused = connection.sock is not None
            try:
                response, content = self._exchange(connection, path, body, max(timeout, 0.01), stop, sent)
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                # Servers close idle connections. Asking again is harmless, as every event has an id.
                if reused and not isinstance(error, TimeoutError) and not stop.is_set():
                    continue
                problem = f"{str(error) or type(error).__name__}{self._advice(error)}"
                raise LinkError(f"no answer from {self._address}: {problem}") from None
            if len(self._idle) < _IDLE_CONNECTIONS and not stop.is_set():
                self._idle.append(connection)
            else:
                connection.close()
            return self._answer(response, content)

    def _advice(self, error: Exception) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return ". For a private authority, set KEYSTATE_TLS_CA to its PEM file, or pass `tls`"
        if isinstance(error, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(error):
            return ". If it serves no TLS, begin the address with http://"
        if isinstance(error, ConnectionResetError) and not self._tls:
            return ". If it serves TLS, begin the address with https://"
        return ""

    def _connection(self) -> http.client.HTTPConnection:
        with suppress(IndexError):
            return self._idle.pop()
        if self._tls:
            return http.client.HTTPSConnection(self._host, self._port, context=self._tls)
        return http.client.HTTPConnection(self._host, self._port)

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        path: str,
        body: bytes | None,
        timeout: float,
        stop: Stop,
        sent: Event | None,
    ) -> tuple[http.client.HTTPResponse, bytes]:
        if connection.sock is None:
            connection.timeout = timeout
            connection.connect()
        wire = connection.sock
        wire.settimeout(timeout)
        with stop.interrupting(lambda: _hang_up(wire)):
            # A server may answer 413 and close while the body is still on its way. That answer is worth reading.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("GET" if body is None else "POST", self._prefix + path, body, self._headers)
            if sent:
                sent.set()
            response = connection.getresponse()
            return response, response.read()

    def _answer(self, response: http.client.HTTPResponse, content: bytes) -> Json:
        try:
            answer = msgspec.json.decode(content, type=Json)
        except ValueError:
            answer = None
        if answer is not None and (response.status < 300 or (response.status == 400 and answer.get("rejected"))):
            return answer
        if response.status < 300:
            raise LinkError(f"{self._address} does not answer like keystate")
        detail = (answer or {}).get("detail") or (answer or {}).get("error") or response.reason
        advice = " Check `token` or KEYSTATE_TOKEN." if response.status == 401 else ""
        raise LinkError(
            f"{self._address} answered {response.status}: {str(detail)[:500].rstrip('.')}.{advice}".rstrip("."),
            response.status,
            _retry_after(response.getheader("Retry-After")),
        )


def _hang_up(wire: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(wire, socket.SHUT_RDWR)  # The TLS socket's own method is not safe across threads.


def _retry_after(header: str | None) -> float:
    if not header:
        return 0
    try:
        delay = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0
    return max(0, min(delay, _LONGEST_RETRY_AFTER))
