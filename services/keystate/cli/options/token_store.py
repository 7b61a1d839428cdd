"""Which tokens a command means: those of a data folder, or those in etcd."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import printable
from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import Token


class TokenStore(Protocol):
    def read(self) -> list[Token]: ...

    def save(self, tokens: Sequence[Token]) -> None: ...


def chosen_store(data: Path | None, etcd: str | None) -> TokenStore:
    """It never guesses: a token that went to the wrong place would leave the right one open."""
    if data is None and etcd is None:
        folder, etcd = os.environ.get("KEYSTATE_DATA"), os.environ.get("KEYSTATE_ETCD") or None
        data = Path(folder) if folder else None
        if data and etcd:
            raise CannotRun("Both KEYSTATE_DATA and KEYSTATE_ETCD are set. Say which is meant, with --data or --etcd.")
    if (data is None) == (etcd is None):
        raise CannotRun("Give either --data DIR, for the embedded server, or --etcd ADDRESS, for a cluster.")
    return TokenFile(data) if data else _InEtcd(etcd)


class _InEtcd:
    """Its imports need the `cluster` extra."""

    def __init__(self, address: str | None) -> None:
        self._address = address

    def read(self) -> list[Token]:
        from keystate.cli.options.etcd import with_etcd
        from keystate.registry.tokens.etcd import EtcdTokens

        tokens, problems = with_etcd(self._address, lambda etcd: EtcdTokens(etcd).read())
        for problem in problems:
            print(printable(problem), file=sys.stderr)
        return tokens

    def save(self, tokens: Sequence[Token]) -> None:
        from keystate.cli.options.etcd import with_etcd
        from keystate.registry.tokens.etcd import EtcdTokens

        with_etcd(self._address, lambda etcd: EtcdTokens(etcd).save(tokens))
