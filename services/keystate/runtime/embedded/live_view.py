"""The view of the server that is writing the database."""

import sqlite3
from pathlib import Path

from keystate.engine import RUN
from keystate.history.view import View, stored_parts
from keystate.runtime.embedded.committer import Committer


class LiveView(View):
    """Takes a run's latest steady reports from the engine, where any other reader has to search its journal."""

    def __init__(self, path: Path, committer: Committer) -> None:
        super().__init__(path)
        self._committer = committer

    def _latest_parts(self, db: sqlite3.Connection, scope: str, run: str) -> dict[str, bytes]:
        with self._committer.between_commits() as partition:
            if partition is not None:
                parts, newer = stored_parts(db, scope, run), partition.newer_snapshot(scope, run)
                return parts if newer is None else parts | {RUN: newer}
        return super()._latest_parts(db, scope, run)
