"""What Prometheus is told about commits."""

from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from keystate.messages.records import ActionRecord, kind_of
from keystate.runtime.embedded.store import Commit


class CommitMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.seconds = Histogram(
            "keystate_commit_seconds",
            "How long it took to judge a group of events and make it durable.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        self.failures = Counter("keystate_commit_failures", "Commits that failed.", registry=registry)
        self.live_runs = Gauge("keystate_live_runs", "Runs that have not ended.", registry=registry)
        self.refused = Gauge(
            "keystate_refused_rule_files", "Rule files whose latest edit was refused.", registry=registry
        )
        self._records = Counter("keystate_records", "Records, by kind.", ["kind"], registry=registry)
        self._actions = Counter(
            "keystate_actions", "Actions, other than dry runs.", ["scope", "type"], registry=registry
        )

    def count(self, commit: Commit) -> None:
        if commit.refused is not None:
            self.refused.set(len(commit.refused))
        if commit.records:
            for kind, count in Tally(map(kind_of, commit.records)).items():
                self._records.labels(kind).inc(count)
        for record in commit.outgoing:
            if type(record) is ActionRecord:
                self._actions.labels(record.scope or "", record.type).inc()
