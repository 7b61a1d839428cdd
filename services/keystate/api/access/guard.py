"""The one dependency through which a route declares the permission that it needs."""

from collections.abc import Collection
from typing import Annotated

from fastapi import Depends, Request

from keystate.api.access.callers import Caller, Permission
from keystate.api.errors import ApiError
from keystate.api.ports import Backend


class Access:
    """A caller who has been let in, and the backend to serve them from."""

    __slots__ = ("backend", "caller")

    def __init__(self, backend: Backend, caller: Caller) -> None:
        self.backend = backend
        self.caller = caller

    def scopes(self, asked: str | None = None) -> Collection[str] | None:
        """The scopes to answer about: the one asked for, else all that the caller may see."""
        allowed = self.caller.scopes
        if asked is None:
            return allowed
        if allowed is not None and asked not in allowed:
            raise ApiError(403, f"this token is not for the scope {asked!r}")
        return (asked,)


class Needs:
    def __init__(self, permission: Permission | None, token_header: str | None = None) -> None:
        self.permission = permission
        self._token_header = token_header

    async def __call__(self, request: Request) -> Access:
        backend: Backend = request.app.state.backend
        peer = request.scope.get("client")
        authorization = request.headers.get("authorization")
        if not authorization and self._token_header and (token := request.headers.get(self._token_header)):
            authorization = f"Bearer {token}"
        caller = backend.authenticate(authorization, peer[0] if peer else "")
        if self.permission and (reason := caller.why_not(self.permission)):
            raise ApiError(403, reason)
        if self.permission is Permission.SEND:
            # A sender who is over its rate is told so before its body is read.
            backend.sign_in.confirm(caller, events=0)
        access = Access(backend, caller)
        access.scopes(request.path_params.get("scope"))
        if backend.freshness and self.permission in (Permission.FOLLOW, Permission.READ, Permission.CONTROL):
            await backend.freshness.records()
        return access


SignedIn = Annotated[Access, Depends(Needs(None))]
MaySend = Annotated[Access, Depends(Needs(Permission.SEND))]
MayFollow = Annotated[Access, Depends(Needs(Permission.FOLLOW))]
MayRead = Annotated[Access, Depends(Needs(Permission.READ))]
MayControl = Annotated[Access, Depends(Needs(Permission.CONTROL))]
MayMonitor = Annotated[Access, Depends(Needs(Permission.MONITOR))]
