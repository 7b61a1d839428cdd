"""Lets a path hold any text as a scope or a run.

A server decodes `%2F` before routing, and the run `a/records` could then not be told from the records of `a`. So
requests are routed by the path as it was sent, and each parameter is decoded afterwards.
"""

from urllib.parse import quote, unquote

from starlette.convertors import Convertor, register_url_convertor
from starlette.types import ASGIApp, Receive, Scope, Send


class _Decoded(Convertor[str]):
    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


class _Segment(_Decoded):
    regex = "[^/]+"


class _Segments(_Decoded):
    """A slash that was left unencoded, or that a proxy decoded, still works where it is not ambiguous."""

    regex = ".+"


register_url_convertor("segment", _Segment())
register_url_convertor("segments", _Segments())

SCOPE_PATH = "/v1/scopes/{scope:segment}"
RUN_PATH = SCOPE_PATH + "/runs/{run:segments}"


class RouteAsSent:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith("/v1/scopes/"):
            scope["path"] = scope["raw_path"].decode("latin-1")
        await self._app(scope, receive, send)
