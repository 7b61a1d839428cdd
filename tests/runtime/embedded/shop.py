"""The scope that the server's tests share, and short ways to write its events."""

import json

from keystate.api.inbound.intake import read_batch
from keystate.collector.files.export import export_line
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.records import encode_record
from keystate.rules import compile_scope
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.export import stored_entries, stored_records
from keystate.runtime.embedded.live_view import LiveView
from keystate.runtime.embedded.store import Store
from keystate.runtime.replay import replay

RULES = """\
version: 1
scope: shop
owner: storefront
remember: 1h
idle_timeout: 100d
states:
  quality:
    criteria: {healthy: value >= 0.7, failed: value < 0.3}
    score: value
  steady:
    criteria: {healthy: value}
    hysteresis: {worsen: 3}
    optional: true
  pulse:
    criteria: {healthy: value}
    ttl: 1s
    optional: true
policies:
  - id: improve
    when: quality.degraded
    action: {type: retry, target: writer, command: IMPROVE}
    wait: 1h
    attempts: 100
  - id: hand_over
    when: quality.failed
    action: {type: takeover}
    wait: 1h
  - id: silent
    when: pulse.stale
    action: {type: alert}
effects:
  refund:
    owner: finance
    approval: {when: intent.amount > 100}
slo:
  target: 0.9
  window: 30d
"""

START = 1_772_359_200_000


def event(run, kind, **fields):
    return {"scope": "shop", "run": run, "type": kind, **fields}


def report(run, value, state="quality", **fields):
    return event(run, "state", state=state, value=value, **fields)


def step(run, name, **fields):
    return event(run, "step", name=name, **fields)


def end(run, outcome="success"):
    return event(run, "end", outcome=outcome)


def refund(run, status, amount, effect="r1", **fields):
    intent = {"amount": amount}
    return event(run, "effect", effect=effect, name="refund", status=status, intent=intent, agent="clerk", **fields)


def of_kind(records, kind):
    return [record for record in records if record["kind"] == kind]


def assert_replays(folder):
    """Replaying the folder's export gives its records, byte for byte and in order. Gives those records."""
    export = folder.with_name("export.jsonl")
    export.write_bytes(b"".join(export_line(entry) + b"\n" for entry in stored_entries(folder)))
    stored = list(stored_records(folder))
    assert [encode_record(record) for record in replay([export])] == stored
    return [json.loads(record) for record in stored]


class Shop:
    """The commit step and the view on a real database, in this process and on made-up time."""

    def __init__(self, folder, rules=RULES):
        folder.mkdir(exist_ok=True)
        self.data, self.now = folder, START
        self.open()
        if rules:
            self.load(rules)

    def open(self):
        self.store = Store(self.data)
        self.committer = Committer(self.store, lambda: self.now)
        self.view = LiveView(self.store.path, self.committer)

    def close(self):
        self.view.close()
        self.store.close()

    def load(self, *texts, refused=()):
        scopes = {scope.name: scope for scope in map(compile_scope, texts)}
        return self.committer.commit(rules=Rules(scopes, refused))[0]

    def send(self, *events):
        batch = read_batch([json.dumps(each).encode() for each in events], "test", DEFAULT_LIMITS)
        _, (caused,) = self.committer.commit([batch])
        return [json.loads(encode_record(record)) for record in caused]

    def beat(self, length=0):
        self.now += length
        return [json.loads(encode_record(record)) for record in self.committer.commit(objectives=True)[0].records]

    def skip(self, length):
        """Jumps ahead, and then sits out the grace of that gap."""
        return self.beat(length) + [record for _ in range(4) for record in self.beat(9000)]
