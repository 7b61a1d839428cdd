"""Validators that are decisions of an Open Policy Agent."""

import re
from urllib.parse import quote

import httpx
import msgspec

from keystate.api.validation.verdicts import Unjudged, objections_in
from keystate.executor.settings.secrets import header_value, http_url

LONGEST_ANSWER = 1024 * 1024


class Opa:
    def __init__(self, url: str | None, token: str | None) -> None:
        self._url = url
        self._headers = {"content-type": "application/json"}
        if url is None:
            return
        setting = "--opa-url (or KEYSTATE_OPA_URL)"
        try:
            if re.search(r"[@?#]", http_url(url)):
                raise ValueError("give only OPA's address, like http://127.0.0.1:8181. A token is KEYSTATE_OPA_TOKEN")
            setting = "KEYSTATE_OPA_TOKEN"
            if token:
                self._headers["authorization"] = header_value(f"Bearer {token.strip()}")
        except ValueError as error:
            raise ValueError(f"{setting}: {error}") from None
        # A transport follows no redirect, and takes no proxy from the environment.
        self._transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=32, keepalive_expiry=60))

    async def ask(self, decision: str, request: bytes) -> list[str]:
        if self._url is None:
            raise Unjudged("the server has no OPA to ask. Start it with --opa-url or KEYSTATE_OPA_URL")
        # Parting at dots also leaves no `..`, with which rules could reach OPA's other routes.
        steps = [quote(step, safe="") for step in re.split(r"[./]", decision.removeprefix("data.")) if step]
        url = f"{self._url.rstrip('/')}/v1/data/{'/'.join(steps)}"
        try:
            answer = await self._post(url, b'{"input":' + request + b"}")
        except httpx.HTTPError:
            raise Unjudged("OPA could not be reached") from None
        if "result" not in answer:
            raise Unjudged("OPA has no decision there for this input. Check the path, or give the rule a default")
        return objections_in(answer["result"])

    async def _post(self, url: str, body: bytes) -> dict[str, object]:
        request = httpx.Request("POST", url, content=body, headers=self._headers)
        response = await self._transport.handle_async_request(request)
        content = b""
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > LONGEST_ANSWER:
                    raise Unjudged("OPA's answer is over 1 MiB. Name one decision, not a whole package")
        finally:
            await response.aclose()
        if response.status_code != 200:
            raise Unjudged(f"OPA answered HTTP {response.status_code}")
        try:
            return msgspec.json.decode(content, type=dict[str, object])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unjudged("what answers at the OPA URL is not OPA") from None
