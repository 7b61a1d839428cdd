"""A deterministic function from a log of entries to records. It has no I/O, clock, randomness or threads.

A runtime feeds a `Partition`, stores what it returns together with its changes, and only then sends anything.
"""

from keystate.engine.admission import objection
from keystate.engine.calls.false_alarms import describe_false_alarms
from keystate.engine.clock import OutagePolicy
from keystate.engine.explain.status import describe
from keystate.engine.gates import once
from keystate.engine.gates.effects import intent_hash
from keystate.engine.gates.handoffs import under_other_rules, unjudged_checks
from keystate.engine.partition import Origin, Partition, rules_entry
from keystate.engine.rule_changes.preview import foresee
from keystate.engine.storage.journal import caught_up, live_runs
from keystate.engine.storage.ledger import EffectData
from keystate.engine.storage.snapshot import (
    CIRCUITS,
    FALSE_ALARMS,
    RUN,
    SPANS,
    Key,
    SnapshotError,
    describes,
    is_of_first_release,
    read_circuits,
    read_clock,
    read_effect,
    read_handoff,
    read_rules,
)
from keystate.engine.storage.span_counts import read_span_counts

__all__ = [
    "CIRCUITS",
    "FALSE_ALARMS",
    "RUN",
    "SPANS",
    "EffectData",
    "Key",
    "Origin",
    "OutagePolicy",
    "Partition",
    "SnapshotError",
    "caught_up",
    "describe",
    "describe_false_alarms",
    "describes",
    "foresee",
    "intent_hash",
    "is_of_first_release",
    "live_runs",
    "objection",
    "once",
    "read_circuits",
    "read_clock",
    "read_effect",
    "read_handoff",
    "read_rules",
    "read_span_counts",
    "rules_entry",
    "under_other_rules",
    "unjudged_checks",
]
