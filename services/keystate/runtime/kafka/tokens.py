"""The API's tokens, followed in etcd."""

import asyncio

from keystate.registry.etcd import Etcd
from keystate.registry.tokens.etcd import EtcdTokens
from keystate.runtime.access import Door


async def follow_tokens(etcd: Etcd, door: Door, known: asyncio.Event) -> None:
    """Sets `known` once etcd has been read. While it is away, the tokens stay as they last were."""
    async for tokens, any_exists in EtcdTokens(etcd).follow():
        door.load(tokens, required=any_exists)
        if not known.is_set():
            door.check_address()
            known.set()
