"""Who the caller is."""

from collections.abc import Sequence

from fastapi import APIRouter, Response
from msgspec import Struct

from keystate.api.access.callers import Permission
from keystate.api.access.guard import SignedIn
from keystate.api.access.roles import Holder
from keystate.api.answers import answer
from keystate.api.openapi import body_of
from keystate.messages.times import format_time
from keystate.registry.tokens.model import Role

router = APIRouter(tags=["The server"])


class Me(Struct, kw_only=True):
    """The caller. Without sign-in they have no name or role, and can do all. Null `scopes` are all scopes."""

    sign_in: bool
    name: str | None = None
    role: Role | None = None
    scopes: Sequence[str] | None = None
    speaks_for: Sequence[str] = ()
    expires_at: str | None = None
    can: list[str]


@router.get("/v1/me", responses={200: body_of(Me, "OK")})
async def show_caller(access: SignedIn) -> Response:
    """Whether this server asks for a token, and what the one given may do."""
    caller = access.caller
    can = [each.value for each in Permission if each is not Permission.SEND and caller.may(each)]
    if not isinstance(caller, Holder):
        return answer(Me(sign_in=False, can=can))
    token = caller.token
    return answer(
        Me(
            sign_in=True,
            name=token.name,
            role=token.role,
            scopes=token.scopes,
            speaks_for=token.speaks_for,
            expires_at=None if token.expires_at is None else format_time(token.expires_at),
            can=can,
        )
    )
