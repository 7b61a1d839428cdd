"""From a request's credential to its caller, by the tokens that are in force."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from keystate.api.access.callers import ANYONE, Caller
from keystate.api.access.rates import Allowance, Failures
from keystate.api.access.roles import Holder
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.messages.secrets import TOKEN
from keystate.messages.times import format_time
from keystate.registry.tokens.model import Role, Token, digest

log = logging.getLogger(__name__)

_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="keystate"'}
_NO_TOKEN = "this server needs a token, in the header `Authorization: Bearer TOKEN`"
_UNKNOWN = "this server does not know the token. `keystate token list` shows those that it does"
_MALFORMED = "that is not a keystate token. Send all of it, from kst_ on, as `Authorization: Bearer TOKEN`"
_BURST_SECONDS = 2
_LOG_EVERY = 10.0
_REFUSALS = ("no_token", "bad_token", "failure_limit", "request_limit", "event_limit")


class Rates(NamedTuple):
    """What each token may send in a second. 0 is no limit."""

    requests: int = 0
    events: int = 0


class _Account(NamedTuple):
    holder: Holder
    requests: Allowance | None
    events: Allowance | None


class TokenSignIn(Collector):
    """Lets anyone in until a token exists, and from then on never again. Use it only on the event loop."""

    def __init__(self, rates: Rates, clock: Callable[[], float] = time.monotonic) -> None:
        self.required = False
        self._rates = rates
        self._clock = clock
        self._accounts: dict[str, _Account] = {}
        self._unreadable = False
        self._failures = Failures()
        self._refused = Counter(dict.fromkeys(_REFUSALS, 0))
        self._logged_at: dict[str, float] = {}

    def load(self, tokens: Sequence[Token], *, required: bool = False) -> None:
        self.required = self.required or required or bool(tokens)
        self._unreadable = False
        people = {token.name for token in tokens if token.role is not Role.AGENT and token.revoked_at is None}
        self._accounts = {token.sha256: self._account(Holder(token, people)) for token in tokens}

    def suspend(self) -> None:
        """Until the next `load` nobody comes in, since the tokens that cannot be read may hold a revocation."""
        self.required = self._unreadable = True

    def active(self) -> list[Token]:
        at = now()
        return [each.holder.token for each in self._accounts.values() if each.holder.token.status(at) == "active"]

    def authenticate(self, authorization: str | None, peer: str = "") -> Caller:
        if not self.required:
            return ANYONE
        self._require_tokens()
        if not authorization:
            self._refused["no_token"] += 1
            raise ApiError(401, _NO_TOKEN, _CHALLENGE)
        scheme, _, secret = authorization.partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        # It is looked up by its hash, so the time that this takes tells nothing of a real secret.
        account = self._accounts.get(digest(secret))
        if account is None:
            raise self._failure(peer, _UNKNOWN if TOKEN.fullmatch(secret) else _MALFORMED)
        if reason := _lapsed(account.holder.token):
            raise self._failure(peer, reason)
        if account.requests and (wait := account.requests.spend(1, self._clock())):
            raise self._too_many("request", account.holder, self._rates.requests, wait)
        return account.holder

    def confirm(self, caller: Caller, events: int | None = None) -> None:
        if not self.required:
            return
        self._require_tokens()
        if not isinstance(caller, Holder):
            raise ApiError(401, _NO_TOKEN, _CHALLENGE)
        account = self._accounts.get(caller.token.sha256)
        if account is None:
            raise ApiError(401, _UNKNOWN, _CHALLENGE)
        if reason := _lapsed(account.holder.token):
            raise ApiError(401, reason, _CHALLENGE)
        if events is not None and account.events and (wait := account.events.spend(events, self._clock())):
            raise self._too_many("event", caller, self._rates.events, wait)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("keystate_api_sign_in", "1 while requests need a token.", self.required)
        refused = CounterMetricFamily("keystate_api_refused", "Requests that were turned away.", labels=["reason"])
        for reason, count in self._refused.items():
            refused.add_metric([reason], count)
        yield refused
        if expiries := [token.expires_at for token in self.active() if token.expires_at is not None]:
            text = "When the next token expires."
            yield GaugeMetricFamily("keystate_api_next_token_expiry_seconds", text, min(expiries) / 1000)

    def _account(self, holder: Holder) -> _Account:
        if known := self._accounts.get(holder.token.sha256):
            return known._replace(holder=holder)
        at = self._clock()
        return _Account(holder, *(Allowance(rate, rate * _BURST_SECONDS, at) if rate else None for rate in self._rates))

    def _require_tokens(self) -> None:
        if self._unreadable:
            raise ApiError(503, "the server cannot read its tokens. Its log says why", {"Retry-After": "1"})

    def _failure(self, peer: str, reason: str) -> ApiError:
        """A good token is never held up by this limit: behind a proxy, one stale agent would lock out all others."""
        self._warn("a token was refused", address=peer, reason=reason)
        if wait := self._failures.count(peer, self._clock()):
            self._refused["failure_limit"] += 1
            text = f"too many failed sign-ins from this address: {reason}"
            return ApiError(429, text, _CHALLENGE | {"Retry-After": str(wait)})
        self._refused["bad_token"] += 1
        return ApiError(401, reason, _CHALLENGE)

    def _too_many(self, what: str, holder: Holder, rate: int, wait: int) -> ApiError:
        self._refused[f"{what}_limit"] += 1
        self._warn(f"a token is over its limit of {what}s", holder=holder.name, token_id=holder.token.id)
        text = (
            f"the token of {holder.name} is over its limit of {rate} {what}s a second. Nothing was taken: "
            f"try again in {wait} s, or raise the server's --max-{what}s-per-second"
        )
        return ApiError(429, text, {"Retry-After": str(wait)})

    def _warn(self, text: str, **fields: str) -> None:
        at = self._clock()
        if at >= self._logged_at.get(text, at - _LOG_EVERY - 1) + _LOG_EVERY:
            self._logged_at[text] = at
            log.warning(text, extra=fields)


def _lapsed(token: Token) -> str | None:
    if token.revoked_at is not None:
        return f"the token {token.id} was revoked at {format_time(token.revoked_at)}"
    if token.expires_at is not None and token.expires_at <= now():
        return f"the token {token.id} expired at {format_time(token.expires_at)}"
    return None
