"""Keeps web pages of other sites from using a browser's reach into this server."""

from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from keystate.api.access.callers import SignIn
from keystate.api.access.hosts import Hosts
from keystate.api.answers import Failure, answer
from keystate.messages.secrets import masked, masked_text

_READING = ("GET", "HEAD", "OPTIONS")
_TOKEN_IN_URL = (
    "there is a token in the URL, where proxies and browsers keep it. Revoke it, and send a new one in the header "
    "`Authorization: Bearer TOKEN`"
)


class RefuseOtherSites:
    def __init__(self, app: ASGIApp, hosts: Hosts, sign_in: SignIn) -> None:
        self._app = app
        self._hosts = hosts
        self._sign_in = sign_in
        self._answers_to = lru_cache(64)(hosts.answers_to)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, reason = refusal
            await answer(Failure(error=masked_text(reason)), status)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").decode("latin-1")
        # A page can point its own name at this address. With tokens it gains nothing, as it has none.
        if host and not self._sign_in.required and not self._answers_to(host):
            return 403, (
                f"this server has no tokens, so it does not answer to the Host {host[:100]!r}. "
                "Create a token with `keystate token create`, or add the name to --allowed-hosts"
            )
        if (b"origin" in headers or b"sec-fetch-site" in headers) and self._is_foreign(scope["method"], host, headers):
            return 403, (
                "a page of another site may not use this server. If this is its own console behind a proxy, "
                "set --public-url"
            )
        url = scope["raw_path"] + b"?" + scope["query_string"]
        return None if masked(url) == url else (400, _TOKEN_IN_URL)

    def _is_foreign(self, method: str, host: str, headers: dict[bytes, bytes]) -> bool:
        site = headers.get(b"sec-fetch-site")
        if site == b"same-origin":
            return False
        if site in (b"cross-site", b"same-site") and method not in _READING:
            return True
        # A link from a page or a chat message has no Origin, and must open the console.
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        return bool(origin) and origin.partition("://")[2] != host.lower() and origin != self._hosts.public_origin
