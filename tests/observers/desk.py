"""The scope that the tests of observers share, and short ways to use it."""

from contextlib import closing, contextmanager

from keystate.observers.live import Observing
from keystate.observers.positions import Positions
from keystate.sdk.transport.http import HttpLink

RULES = """\
version: 1
scope: desk
states:
  quality:
    producer: judge
    observes: {handoff: onward, within: 1h}
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value >= 0.7}
  on_task: {criteria: {healthy: value < 0.8}, optional: true}
edges: {onward: {}, other: {}}
effects: {refund: {approval: {blind: true, second_review: 1}}}
redact: {fields: [password]}
policies: [{id: again, when: quality.unhealthy, action: {type: retry}, wait: 1h}]
"""


def event(run, kind, **fields):
    return {"scope": "desk", "run": run, "type": kind, **fields}


def handoff(run, payload, **fields):
    return event(run, "handoff", **{"edge": "onward", "payload": payload} | fields)


def value(server, run, state="quality"):
    found = server.standing("desk", run)["states"][state]
    return None if found["status"] == "pending" else found["value"]


@contextmanager
def running(server, *observers, positions=None):
    with (
        closing(HttpLink(server.url, None, None)) as link,
        Observing(observers, link, link, Positions(positions)) as observing,
    ):
        yield
        observing.watch(0)
