"""How a command calls a server, embedded or the cluster's."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any
from urllib.parse import quote
from uuid import uuid4

import httpx
import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import printable
from keystate.messages.secrets import masked_text
from keystate.sdk.transport.http import trusting_context

DEFAULT_URL = "http://127.0.0.1:8470"

UrlOption = Annotated[str | None, typer.Option(envvar="KEYSTATE_URL", help="The server.", show_default=DEFAULT_URL)]
TokenOption = Annotated[str | None, typer.Option(envvar="KEYSTATE_TOKEN", help="An access token, if it needs one.")]


def scope_path(scope: str) -> str:
    return f"/v1/scopes/{_segment(scope)}"


def run_path(scope: str, run: str) -> str:
    return f"{scope_path(scope)}/runs/{_segment(run)}"


def effect_path(scope: str, run: str, effect: str) -> str:
    return f"{run_path(scope, run)}/effects/{_segment(effect)}"


def handoff_path(scope: str, run: str, edge: str) -> str:
    return f"{run_path(scope, run)}/handoffs/{_segment(edge)}"


class Remote:
    """Every failure is a `CannotRun` that says what to do."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        address = url or DEFAULT_URL
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise CannotRun("The token has characters that no token has. Check --token or KEYSTATE_TOKEN.")
        try:
            base = httpx.URL(address if "://" in address else f"http://{address}")
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
            raise CannotRun(f"--url (or KEYSTATE_URL) is not a server's address. Write it like {DEFAULT_URL}.")
        self.url = masked_text(str(base.copy_with(userinfo=b"")).rstrip("/"))
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            trust = trusting_context() if base.scheme == "https" else True
        except ValueError as error:
            raise CannotRun(f"{error}.") from None
        self._http = httpx.Client(base_url=base, headers=headers, verify=trust, timeout=httpx.Timeout(30, connect=5))

    def get(self, path: str, **parameters: Any) -> dict[str, Any]:
        """A parameter that is None is left out."""
        return self._call("GET", path, params={name: value for name, value in parameters.items() if value is not None})

    def ask(self, path: str, question: Mapping[str, Any], seconds: float) -> dict[str, Any]:
        """A POST that changes nothing."""
        return self._call("POST", path, json=question, timeout=httpx.Timeout(seconds, connect=5))

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("POST", path, json={name: value for name, value in body.items() if value is not None})

    def send(self, event: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Sends one event, and gives the records that it caused."""
        answer = self._call("POST", "/v1/events", params={"wait": "true"}, json={"id": uuid4().hex, **event})
        return list(answer["records"])

    def records(self, scope: str, run: str) -> Iterator[dict[str, Any]]:
        after: int | None = 0
        while after is not None:
            page = self.get(f"{run_path(scope, run)}/records", after=after)
            yield from page["records"]
            after = page["next"]

    def _call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        try:
            response = self._http.request(method, path, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise CannotRun(
                    f"The certificate of {self.url} is not trusted ({error}). "
                    "For a private authority, set KEYSTATE_TLS_CA to its PEM file."
                ) from None
            raise CannotRun(
                f"No server answers at {self.url} ({error}). "
                "Start one with `keystate serve`, or name it with --url or KEYSTATE_URL."
            ) from None
        except httpx.HTTPError as error:
            doubt = " It may have taken the event: look before you send it again." if path == "/v1/events" else ""
            raise CannotRun(f"The server at {self.url} did not answer ({type(error).__name__}).{doubt}") from None
        except UnicodeError:
            raise CannotRun("An argument is not valid UTF-8.") from None
        return self._read(response)

    def _read(self, response: httpx.Response) -> dict[str, Any]:
        try:
            body = response.json()
        except ValueError:
            body = None
        if isinstance(body, dict) and response.is_success:
            return body
        if not isinstance(body, dict) or not isinstance(body.get("error"), str):
            raise CannotRun(f"{self.url} answered {response.status_code}, and not as keystate does. Check --url.")
        text = printable(body["error"])
        hint = " Give a token with --token or KEYSTATE_TOKEN." if response.status_code == 401 else ""
        raise CannotRun(f"{text[:1].upper()}{text[1:].rstrip('.')}.{hint}")


def _segment(text: str) -> str:
    # A client would take "." and ".." for steps in the path.
    return quote(text, safe="", errors="replace") if text.strip(".") else text.replace(".", "%2E")
