"""A steady load of reports for a cluster that is being broken, and the check that none of it was lost or repeated."""

import threading
import time
from collections import Counter

from keystate.runtime.cluster.client.connection import PASSING
from tests.support.cluster import eventually

RULES = """
version: 1
scope: load
owner: night-shift
states:
  quality:
    criteria: {healthy: value >= 0.5}
policies:
  - {id: page, when: quality.unhealthy, wait: 1ms, action: {type: alert}}
"""


class Load:
    """Each report flips its run's state, so each must show in exactly one `state` record, and every other one pages.

    A batch that fails is sent again under the same ids, as an agent would.
    """

    def __init__(self, cluster, runs=10, every=0.2):
        self.cluster, self._runs, self._every = cluster, runs, every
        self.rounds = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(120)

    @property
    def sent(self):
        return self.rounds * self._runs

    def _send(self):
        while not self._stop.wait(self._every):
            events = [
                {
                    "scope": "load",
                    "run": f"r{run}",
                    "id": f"e{self.rounds}",
                    "state": "quality",
                    "value": self.rounds % 2,
                }
                for run in range(self._runs)
            ]
            while not self._sent(events):
                time.sleep(0.2)
            self.rounds += 1

    def _sent(self, events):
        try:
            self.cluster.report(*events)
        except PASSING:
            return False
        return True

    def await_progress(self, receiver):
        """Returns once a report that is sent from now on has paged, for every run."""
        since = self.rounds

        def paged():
            pages = [request.json for request in receiver.taken]
            runs = {page["run"] for page in pages if _is_page(page) and _round(page) >= since}
            return len(runs) == self._runs

        eventually(paged, within=150)

    def assert_whole(self, receiver):
        """Call it once the load has stopped. Gives the number of actions, and of deliveries that were repeats."""
        runs = {run: records for (scope, run), records in self.cluster.assert_replays().items() if scope == "load"}
        assert len(runs) == self._runs
        for run, records in runs.items():
            assert [record["seq"] for record in records] == list(range(1, len(records) + 1)), run
            changes = [record["event"] for record in records if record["kind"] == "state"]
            assert changes == [f"e{number}" for number in range(self.rounds)], run
        actions = {r["id"]: r for records in runs.values() for r in records if r["kind"] == "action"}

        def delivered():
            return Counter(r.json["id"] for r in receiver.taken if _is_page(r.json))

        eventually(lambda: delivered().keys() >= actions.keys(), within=150)
        assert delivered().keys() == actions.keys()
        return len(actions), delivered().total() - len(actions)


def _is_page(page):
    return page["kind"] == "action" and page.get("scope") == "load"


def _round(page):
    return int(page.get("event", "e-1")[1:])
