"""The database's chores, done beside the decisions."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path

import msgspec

from keystate.messages.times import SECOND
from keystate.runtime.embedded.database import checkpoint
from keystate.runtime.embedded.retention import sweep
from keystate.runtime.embedded.store import Store

log = logging.getLogger(__name__)

CHECKPOINT_EVERY_SECONDS = 5
FIRST_SWEEP_SECONDS = 60
LONGEST_SWEEP_INTERVAL_SECONDS = 3600
BETWEEN_STEPS_SECONDS = 0.005


async def keep_checkpointing(path: Path) -> None:
    while True:
        await asyncio.sleep(CHECKPOINT_EVERY_SECONDS)
        try:
            await asyncio.to_thread(checkpoint, path)
        except sqlite3.Error as error:
            log.warning("cannot checkpoint the WAL", extra={"error": str(error)})


async def keep_expiring(store: Store, retention: int, before: Callable[[], int]) -> None:
    interval = min(retention / SECOND / 4, LONGEST_SWEEP_INTERVAL_SECONDS)
    await asyncio.sleep(min(interval, FIRST_SWEEP_SECONDS))
    while True:
        try:
            for _ in sweep(store, before()):
                await asyncio.sleep(BETWEEN_STEPS_SECONDS)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            log.warning("cannot drop old history", extra={"error": str(error)})
        await asyncio.sleep(interval)
