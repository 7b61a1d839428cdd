"""What the engine works out once for a scope, so that no event has to."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from keystate.messages.limits import Limits
from keystate.rules.model import Expression, Policy, Scope, Stage, State

_READING_MEMBERS = ("value", "confidence", "forecast")
_LOOP_READS = frozenset(("run", member) for member in ("stuck", "stuck_calls", "stuck_reason"))


class Plan:
    def __init__(self, scope: Scope, limits: Limits) -> None:
        self.scope = scope
        self.limits = limits
        states, policies = scope.states.values(), scope.policies.values()
        reads = {read for expression in _expressions(scope) for read in expression.reads}

        gate_reads = {read for gate in _gate_expressions(scope) for read in gate.reads}
        every_read = reads | gate_reads | {read for placeholder in scope.placeholders for read in placeholder.reads}
        self.reads_output = ("step", "output") in every_read
        self.reads_cost = ("run", "cost") in every_read
        self.detects_loops = not _LOOP_READS.isdisjoint(every_read)
        self.slack_read = frozenset(name for name, member in reads if member == "slack")
        """`run`, and the stages, whose slack some rule reads."""
        watched = {name for name, member in reads if member in _READING_MEMBERS}
        watched.update(name for state in states if state.derive for name in state.derive.states)
        self.quiet = frozenset(() if self.slack_read else (state.id for state in states if state.id not in watched))
        """The states of which a report needs no evaluation, as long as it leaves their status and score alone."""
        self.observed = frozenset(state.id for state in states if _is_observed(state))
        self.steady = {
            state.id: state
            for state in states
            if state.id in self.quiet - self.observed
            and not (state.score or state.derive or any(criterion.reads for criterion in criteria(state)))
        }
        """The quiet states whose reports can be judged without looking at the rest of the run."""
        self.moving_scores = frozenset(state.id for state in states if state.score and state.score.reads)
        """The states whose score can change without a reading."""
        self.read_mode = tuple(
            state for state in states if any(("run", "mode") in criterion.reads for criterion in criteria(state))
        )
        self.after_report = {
            state.id: tuple(
                node
                for node in scope.order
                if (isinstance(node, State) and node.id == state.id) or self._moves_by_itself(node)
            )
            for state in states
        }
        """The part of the scope's order that a report of each state can change."""
        self.unstaged = tuple(state.id for state in states if state.stage is None)

        ladder = TopologicalSorter({policy.id: policy.parents for policy in policies})
        self.parents_first: tuple[Policy, ...] = tuple(scope.policies[name] for name in ladder.static_order())
        self.by_precedence = tuple(sorted(policies, key=lambda policy: (-policy.tier, -policy.priority)))
        paced: set[str] = set()
        for policy in self.parents_first:
            if paced.intersection(policy.parents) or (policy.when and _LOOP_READS.intersection(policy.when.reads)):
                paced.add(policy.id)
        self.paced_by_calls = tuple(p for p in policies if p.id in paced and p.type in ("retry", "downgrade"))
        """The retries and downgrades of a ladder that is about a loop. Time alone does not move them on."""
        self.downstream = {
            state.id: tuple(below for below in states if state.id in below.upstream and below.ttl is not None)
            for state in states
        }
        """The states with a `ttl` that depend on each state."""
        self.takes_snapshots = any(policy.tier == 3 for policy in policies)

    def _moves_by_itself(self, node: State | Stage | None) -> bool:
        return not isinstance(node, State) or bool(node.derive or node.combine) or node.id in self.moving_scores


def criteria(state: State) -> list[Expression]:
    return [criterion for criterion in (state.healthy, state.failed, state.recovered) if criterion]


def _is_observed(state: State) -> bool:
    return bool(state.window_count or state.window_time or state.combine or state.forecast is not None)


def _gate_expressions(scope: Scope) -> Iterator[Expression]:
    for edge in scope.edges.values():
        yield from edge.checks
    for effect in scope.effects.values():
        yield from effect.checks
        if effect.approval and effect.approval.when:
            yield effect.approval.when


def _expressions(scope: Scope) -> Iterator[Expression]:
    """All that an evaluation computes. Gates compute theirs when they are asked."""
    found: list[object] = [scope.score]
    for state in scope.states.values():
        found += [*criteria(state), state.score, state.derive, state.quorum]
    found += [stage.score for stage in scope.stages.values()]
    found += [policy.when for policy in scope.policies.values()]
    return (expression for expression in found if isinstance(expression, Expression))
