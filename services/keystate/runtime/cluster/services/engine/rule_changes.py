"""Which of etcd's rules a partition takes. Rules never go back, and a scope goes only if someone deleted it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from keystate.engine import rules_entry
from keystate.messages.log import RulesEntry
from keystate.rules.model import Scope

if TYPE_CHECKING:
    from keystate.runtime.cluster.live_rules import EtcdRules


class RuleChanges(NamedTuple):
    entries: list[RulesEntry]
    lost: list[str]
    """The scopes that etcd lacks, or holds in an older version than the partition has had."""
    edited_at: dict[str, int]
    """Of the rules on which etcd and the partition agree."""


def rule_changes(etcd: "EtcdRules", in_force: Mapping[str, Scope], edited_at: Mapping[str, int]) -> RuleChanges:
    changes = RuleChanges([], [], {})
    for name in sorted({*etcd.scopes, *etcd.deleted, *in_force}):
        theirs, ours, time = etcd.scopes.get(name), in_force.get(name), etcd.edited_at.get(name)
        older = time is not None and time < edited_at.get(name, 0)
        if theirs is None and name in etcd.refused:
            continue  # A refused edit is not a deletion.
        if (theirs and theirs.revision) == (ours and ours.revision):
            if time is not None and not older:
                changes.edited_at[name] = time
            if theirs and ours and not older and (theirs.text, theirs.patterns) != (ours.text, ours.patterns):
                # No run notices, but people read the comments.
                changes.entries.append(rules_entry(theirs, 0, paced=True))
        elif older or (theirs is None and name not in etcd.deleted):
            changes.lost.append(name)
        else:
            changes.entries.append(rules_entry(theirs, 0, paced=True) if theirs else RulesEntry(scope=name))
    return changes
