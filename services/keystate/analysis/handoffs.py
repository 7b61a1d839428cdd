"""Recorded handoffs, judged again by changed edges.

The history is replayed under its old rules, and each handoff that they allowed is put to the new edge alone. Under the
new rules one refusal would pause the run or block its later edges, and hide which payloads are at fault.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from keystate.engine import Partition, under_other_rules, unjudged_checks
from keystate.messages.events import HandoffEvent
from keystate.messages.log import Entry
from keystate.messages.records import GateRecord, Record
from keystate.runtime.replay import Scopes


class RefusedHandoff(Struct, kw_only=True):
    run: str
    time: str
    agent: str | None
    contract_version: int | None
    payload: Any
    reasons: list[str]


class EdgeReplay(Struct, kw_only=True):
    scope: str
    edge: str
    owner: str | None
    allowed: int = 0
    """The handoffs that the old rules allowed."""
    refused: int = 0
    """Those of them that the new edge would refuse."""
    examples: list[RefusedHandoff] = []
    not_judged: list[str] = []
    """The new edge's validators, and its checks that read a state or a stage which the old rules lack."""


class HandoffReplay:
    """Follows a history. `today` says which deprecated versions have ended."""

    def __init__(self, scopes: Scopes, today: int, most_examples: int, only_edge: str | None = None) -> None:
        self._scopes, self._today, self._most_examples, self._only_edge = scopes, today, most_examples, only_edge
        self.edges: dict[tuple[str, str], EdgeReplay] = {}

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        if not isinstance(entry, HandoffEvent) or self._only_edge not in (None, entry.edge):
            return
        gate = next((record for record in records if isinstance(record, GateRecord)), None)
        scope, facts = self._scopes.get(entry.scope), partition.facts(entry.scope, entry.run)
        if not (scope and facts and gate and gate.allowed) or gate.replayed:
            return
        old, edge = partition.known_scopes[entry.scope], scope.edges.get(entry.edge)
        owner = (edge or old.edges[entry.edge]).owner
        result = self.edges.setdefault(
            (entry.scope, entry.edge), EdgeReplay(scope=entry.scope, edge=entry.edge, owner=owner)
        )
        result.allowed += 1
        if edge:
            skipped = [f"the check {check.text}" for check in unjudged_checks(old, scope, edge)]
            skipped += [f"the validator {validator.name}" for validator in edge.validators]
            result.not_judged += [each for each in skipped if each not in result.not_judged]
        if reasons := under_other_rules(facts, scope, entry, self._today):
            result.refused += 1
            if len(result.examples) < self._most_examples:
                result.examples.append(
                    RefusedHandoff(
                        run=entry.run,
                        time=gate.time,
                        agent=entry.agent,
                        contract_version=entry.contract_version,
                        payload=entry.payload,
                        reasons=reasons,
                    )
                )
