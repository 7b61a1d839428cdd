"""Takes a blank parameter as one left out, which is what `?target=&after=` means in a template or a form."""

from starlette.types import ASGIApp, Receive, Scope, Send


class DropBlankParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Not for a POST: a gate's caller whose `wait` came out blank must hear of it.
        if scope["type"] == "http" and scope["method"] == "GET":
            pairs = scope["query_string"].split(b"&")
            scope["query_string"] = b"&".join(pair for pair in pairs if pair.partition(b"=")[2])
        await self._app(scope, receive, send)
