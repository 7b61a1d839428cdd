"""The cluster's tokens: one key each in etcd."""

import logging
from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec import Struct

from keystate.registry.etcd import Etcd, EtcdError, Listing
from keystate.registry.etcd.layout import STATUS
from keystate.registry.tokens.model import FORMAT, Token, TokenError, decode_stored

TOKENS = "tokens/"

log = logging.getLogger(__name__)


class _Value(Struct, forbid_unknown_fields=True):
    format: int
    token: Token


class EtcdTokens:
    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd

    async def read(self) -> tuple[list[Token], list[str]]:
        """The tokens, and what is wrong with each key that holds none. Raises `EtcdError`."""
        return self._decode(await self._etcd.list(TOKENS))

    async def save(self, tokens: Sequence[Token]) -> None:
        """Adds them, each in place of any that has its hash. Raises `EtcdError`."""
        for token in tokens:
            await self._etcd.put(TOKENS + token.sha256, msgspec.json.encode(_Value(FORMAT, token)))

    async def follow(self) -> AsyncIterator[tuple[list[Token], bool]]:
        """The tokens, and whether any key exists: once etcd has been read, and at each change.

        A key that cannot be read lets nobody in, and still counts as a token that exists. If etcd comes back empty
        the last tokens stay, or every agent would be locked out. If it comes back older, revocations stay.
        """
        last: Listing | None = None
        revoked: dict[str, Token] = {}
        lost = False
        async for listing in self._etcd.follow(TOKENS):
            if last is not None and listing.items == last.items:
                last, lost = listing, False
            elif last is not None and (lost := (lost and not listing.items) or await self._were_lost(last, listing)):
                log.error("etcd has lost the tokens. The last ones stay valid until it has one again")
            else:
                last = listing
                tokens, problems = self._decode(listing)
                for problem in problems:
                    log.error("a token is left out", extra={"problem": problem})
                revoked |= {token.sha256: token for token in tokens if token.revoked_at is not None}
                yield [revoked.get(token.sha256, token) for token in tokens], bool(listing.items)

    async def _were_lost(self, last: Listing, listing: Listing) -> bool:
        if listing.items or listing.watched:
            return False
        try:
            return listing.revision <= last.revision or not (await self._etcd.list(STATUS)).items
        except EtcdError:
            return False

    def _decode(self, listing: Listing) -> tuple[list[Token], list[str]]:
        tokens, problems = [], []
        for key, item in listing.items.items():
            place = f"etcd's key {self._etcd.root}{key}"
            try:
                token = decode_stored(item.value, _Value, place).token
            except TokenError as error:
                problems.append(str(error))
                continue
            if key == TOKENS + token.sha256:
                tokens.append(token)
            else:
                # A copy under another key would outlive the revocation of its original.
                problems.append(f"{place} is not named after its token's hash. Remove it.")
        return sorted(tokens, key=lambda token: token.created_at), problems
