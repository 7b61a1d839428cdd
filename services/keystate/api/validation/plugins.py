"""Validators that are Python: Pydantic models and functions that an installed package registers."""

from importlib.metadata import EntryPoint, entry_points

from keystate.api.validation.child_process import ENTRY_POINTS
from keystate.api.validation.verdicts import Unjudged
from keystate.api.validation.worker import Worker

PATIENCE = 60.0
"""Seconds past its time-out that a call may go on: a first one may be loading what all later ones need."""


class Plugins:
    def __init__(self, patience: float = PATIENCE) -> None:
        self._patience = patience
        self._points: dict[str, list[EntryPoint]] = {}
        for point in entry_points(group=ENTRY_POINTS):
            self._points.setdefault(point.name, []).append(point)
        self._workers: dict[str, Worker] = {}

    async def worker(self, name: str) -> Worker:
        """The validator's process, which has had its time to load."""
        points = self._points.get(name, [])
        if not points:
            raise Unjudged(f"no package on the server registers it under the entry point group {ENTRY_POINTS}")
        if len({point.value for point in points}) > 1:
            raise Unjudged("several packages on the server register this name. Remove all but one")
        worker = self._workers.get(name)
        if worker is None or worker.retired:
            worker = self._workers[name] = Worker(points[0], self._patience)
        await worker.load()
        return worker
