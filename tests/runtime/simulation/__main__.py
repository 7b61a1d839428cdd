"""Runs many seeds of the simulation: python -m tests.runtime.simulation [--first N] [--seeds N]."""

import argparse
import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from keystate.engine.storage import journal
from tests.runtime.simulation.cluster_outages import ClusterOutages
from tests.runtime.simulation.embedded_outages import EmbeddedOutages
from tests.runtime.simulation.world import World

WORLDS = (World, *[EmbeddedOutages] * 4, *[ClusterOutages] * 5)
"""Seeds take these in turn. The first costs as much as all the others."""
MEMORY = Path("/dev/shm")


def simulate(seed):
    """Gives the faults that the seed met. No power is cut here, so waiting for a real disk would prove nothing."""
    with (
        TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as folder,
        # The world has so few runs that a commit would save them all, and leave no journal.
        patch.object(journal, "FEWEST_SAVES", seed // len(WORLDS) % 2),
    ):
        world = WORLDS[seed % len(WORLDS)]
        try:
            faults = world(seed, Path(folder)).run()
        except Exception as error:
            error.add_note(f"To see it again: python -m tests.runtime.simulation --first {seed} --seeds 1")
            raise
    return faults + Counter({f"seeds of {world.__name__}": 1})


def attempt(seed):
    try:
        return simulate(seed)
    except Exception:  # noqa: BLE001 - the other seeds go on.
        traceback.print_exc()
        return Counter(failed_seeds=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20_000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    gc.freeze()  # Or each search for cycles would walk all the imported modules.
    with ProcessPoolExecutor(options.workers) as pool:
        totals = sum(pool.map(attempt, range(options.first, options.first + options.seeds), chunksize=20), Counter())
    for name, count in sorted(totals.items()):
        print(f"{count:>10,}  {name.replace('_', ' ')}")
    print(f"{options.seeds - totals['failed_seeds']} passed, {totals['failed_seeds']} failed")
    sys.exit(bool(totals["failed_seeds"]))
