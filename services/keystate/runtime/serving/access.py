"""Keeps the API's sign-in in step with the stored tokens, and an API without one off the network."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

from keystate.api.access.hosts import Hosts, host_name, is_loopback
from keystate.api.access.sign_in import Rates, TokenSignIn
from keystate.api.clock import now
from keystate.api.waiters import Waiters
from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import Token, TokenError
from keystate.runtime.settings import Settings, SettingsError

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.2
_NOTHING = object()


class Door:
    """What both runtimes do about access. `create` is the command that makes a token for this one."""

    def __init__(self, settings: Settings, create: str) -> None:
        self.sign_in = TokenSignIn(Rates(settings.max_requests_per_second, settings.max_events_per_second))
        self.hosts = _hosts(settings)
        self._settings = settings
        self._create = create
        self._changed = False

    def load(self, tokens: Sequence[Token], *, required: bool = False) -> None:
        self.sign_in.load(tokens, required=required)
        self._changed = True

    def check_address(self) -> None:
        """Once the tokens are loaded. Raises `SettingsError` if anyone on the network could come in unasked."""
        settings = self._settings
        if _stays_on_this_machine(settings.host):
            return
        if not (self.sign_in.required or settings.no_sign_in):
            raise SettingsError(
                f"There is no token yet, so keystate serves only this machine, and not --host {settings.host}. "
                f"Create one with `{self._create}`. "
                "Or, if all who can reach that address may pause runs and approve payments, add --no-sign-in."
            )
        if not self.sign_in.required:
            log.warning("there is no sign-in: whoever can reach this address may do anything")
        elif not settings.tls_cert:
            log.warning("tokens cross the network unencrypted, unless a proxy adds TLS. See --tls-cert")

    async def recheck_polls(self, waiters: Waiters) -> None:
        """Has open long polls check their tokens again, whenever one has changed or expired."""
        next_expiry = None
        while True:
            if self._changed or (next_expiry is not None and next_expiry <= now()):
                self._changed = False
                active = self.sign_in.active()
                next_expiry = min((token.expires_at for token in active if token.expires_at is not None), default=None)
                waiters.wake_all()
                if active:
                    log.info("tokens loaded", extra={"active": len(active)})
                elif self.sign_in.required:
                    log.warning(f"no token is active, so nobody can sign in. Create one with `{self._create}`")
            await asyncio.sleep(_LOOK_EVERY)

    async def follow_file(self, file: TokenFile) -> None:
        """It looks rather than listens: a notification that is lost, as on some volumes, would be a revocation lost."""
        loaded: object = _NOTHING
        complaint = None
        while True:
            try:
                if (stamp := file.stamp()) != loaded:
                    self.load(file.read())
                    loaded, complaint = stamp, None
            except TokenError as error:
                self.sign_in.suspend()
                if str(error) != complaint:
                    log.error("nobody can sign in until the tokens can be read", extra={"problem": str(error)})
                    self._changed = True
                loaded, complaint = _NOTHING, str(error)
            await asyncio.sleep(_LOOK_EVERY)


def _hosts(settings: Settings) -> Hosts:
    names = {host_name(name) for name in settings.allowed_hosts}
    origin = None
    if settings.public_url:
        try:
            public = urlsplit(settings.public_url.lower())
        except ValueError:
            raise SettingsError("--public-url is not an address. Write it like https://keystate.example.com") from None
        names.add(public.hostname or "")
        origin = f"{public.scheme}://{public.netloc}"
    return Hosts(frozenset(names - {""}), settings.no_sign_in, origin)


def _stays_on_this_machine(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or None, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        return False
    return all(is_loopback(str(address[0])) for *_, address in found)
