"""A scope compiled into a dependency graph: states, then stage and run scores, then the policies' conditions.

Each node is one bit of an integer, in the order of computing, so a set of nodes is a mask. An event or a timer marks
the nodes that it touches. A node whose result changes marks its readers, and nothing else is computed again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import Any

from msgspec import Struct

from keystate.engine.reads import direct
from keystate.messages.limits import Limits
from keystate.rules.expressions.names import READING
from keystate.rules.model import Expression, Policy, Scope, Stage, State

Compiled = Callable[..., Any]
"""An expression as a function of a turn."""

# The lowest bits stand for the work that follows the nodes.
STAGES, CAUSES, STAGE_SCORES, RUN_SCORE, POLICIES = 1, 2, 4, 8, 16
RELIABILITY = CAUSES | STAGE_SCORES | RUN_SCORE
_FIRST_NODE = 32
_READING_MEMBERS = ("value", "confidence", "forecast")
_LOOP_READS = frozenset(("run", member) for member in ("stuck", "stuck_calls", "stuck_reason"))


class StateNode(Struct, kw_only=True):
    spec: State
    bit: int
    later: int = 0
    """The nodes that are computed after it."""
    healthy: Compiled
    failed: Compiled | None
    recovered: Compiled | None
    score: Compiled | None
    derive: Compiled | None
    quorum: Compiled | None
    computed: bool
    """Its reports go through a window, a vote or a trend."""
    moving_score: bool
    """Its score can change without a reading."""
    below: tuple[State, ...]
    """The states with a `ttl` that depend on it."""
    status_readers: int = STAGES | CAUSES | POLICIES
    score_readers: int = 0
    value_readers: int = 0


class ScoreNode(Struct, kw_only=True):
    """The score of a stage, or of the run. Without a formula it is the lowest of its parts."""

    stage: str | None
    bit: int
    later: int = 0
    formula: Compiled | None
    states: tuple[str, ...]
    stages: tuple[str, ...] = ()
    readers: int = STAGE_SCORES


class Plan:
    def __init__(self, scope: Scope, limits: Limits) -> None:
        self.scope = scope
        self.limits = limits
        self._readers: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.nodes: dict[int, StateNode | ScoreNode] = {}
        for item in scope.order:
            bit = _FIRST_NODE << len(self.nodes)
            self.nodes[bit] = self._state(item, bit) if isinstance(item, State) else self._score(item, bit)
        self.node_bits = sum(self.nodes)
        for node in self.nodes.values():
            node.later = self.node_bits & -2 * node.bit
        self.states = {node.spec.id: node for node in self.nodes.values() if isinstance(node, StateNode)}
        self.scores = tuple(node for node in self.nodes.values() if isinstance(node, ScoreNode))
        self._add_policies()
        self._link()
        self.everything = self.node_bits | self.condition_bits | STAGES | RELIABILITY | POLICIES
        self.at_start = self.everything - sum(node.bit for node in self.states.values() if not node.derive)
        """A state that has yet to be reported has nothing to compute."""

        reads = {read for expression in _expressions(scope) for read in expression.reads}
        self.reads_output = ("step", "output") in reads
        self.reads_cost = ("run", "cost") in reads
        self.breakers_read = {name for name in scope.breakers if ("breakers", name) in reads}
        self.breakers_of = lru_cache(1024)(self._breakers_of)
        self.detects_loops = not _LOOP_READS.isdisjoint(reads)
        self.observed = tuple((state, state.observes) for state in scope.states.values() if state.observes)
        self.read_mode = tuple(
            self.states[state.id]
            for state in scope.states.values()
            if any(("run", "mode") in criterion.reads for criterion in _criteria(state))
        )

    def _breakers_of(self, kind: str, name: str | None, agent: str | None) -> tuple[str, ...]:
        """Those that watch a call."""
        names = {kind: name, "agent": agent}
        return tuple(
            breaker.id
            for breaker in self.scope.breakers.values()
            if (given := names.get(breaker.kind)) is not None
            and fnmatchcase(given, breaker.target.replace("[", "[[]").replace("?", "[?]"))
        )

    def _compiled(self, expression: Expression | int | None, bit: int, given: tuple[str, ...] = ()) -> Compiled | None:
        """Also notes that the node `bit` reads what the expression does."""
        if not isinstance(expression, Expression):
            return None
        for read in expression.reads:
            self._readers[read] |= bit
        return direct(self.scope, expression, given)

    def _state(self, state: State, bit: int) -> StateNode:
        for source in state.derive.states if state.derive else ():
            self._readers[source, "value"] |= bit  # Each report of a source gives it a reading.
        # Criteria are applied to readings as they come, so what they read marks nothing.
        healthy = self._compiled(state.healthy, 0, READING)
        assert healthy is not None
        return StateNode(
            spec=state,
            bit=bit,
            healthy=healthy,
            failed=self._compiled(state.failed, 0, READING),
            recovered=self._compiled(state.recovered, 0, READING),
            score=self._compiled(state.score, bit, READING),
            derive=self._compiled(state.derive, bit),
            quorum=self._compiled(state.quorum, bit),
            computed=bool(state.window_count or state.window_time or state.combine or state.forecast is not None),
            moving_score=bool(state.score and state.score.reads),
            below=tuple(other for other in self.scope.states.values() if other.ttl and state.id in other.upstream),
        )

    def _score(self, stage: Stage | None, bit: int) -> ScoreNode:
        scope = self.scope
        if stage is None:
            unstaged = tuple(state.id for state in scope.states.values() if state.stage is None)
            formula = self._compiled(scope.score, bit)
            node = ScoreNode(
                stage=None, bit=bit, formula=formula, states=unstaged, stages=tuple(scope.stages), readers=RUN_SCORE
            )
        else:
            node = ScoreNode(stage=stage.id, bit=bit, formula=self._compiled(stage.score, bit), states=stage.scored)
        # A stage that is still waiting has the lowest of its parts even if it has a formula.
        for part in (*node.states, *node.stages) if stage or not node.formula else ():
            self._readers[part, "score"] |= bit
        return node

    def _add_policies(self) -> None:
        policies = self.scope.policies
        self.conditions: dict[int, Compiled] = {}
        self.condition_of = dict.fromkeys(policies, 0)
        for policy in policies.values():
            bit = _FIRST_NODE << len(self.nodes) + len(self.conditions)
            if when := self._compiled(policy.when, bit):
                self.conditions[bit], self.condition_of[policy.id] = when, bit
        self.condition_bits = sum(self.conditions)
        self.conditions_in = lru_cache(256)(lambda mask: [each for each in self.conditions.items() if each[0] & mask])
        ladder = TopologicalSorter({policy.id: policy.parents for policy in policies.values()})
        self.parents_first: tuple[Policy, ...] = tuple(policies[name] for name in ladder.static_order())
        self.by_precedence = tuple(sorted(policies.values(), key=lambda policy: (-policy.tier, -policy.priority)))
        self.takes_snapshots = any(policy.tier == 3 for policy in policies.values())
        paced: set[str] = set()
        for policy in self.parents_first:
            if paced.intersection(policy.parents) or (policy.when and _LOOP_READS.intersection(policy.when.reads)):
                paced.add(policy.id)
        self.paced_by_calls = tuple(p for p in policies.values() if p.id in paced and p.type in ("retry", "downgrade"))
        """The retries and downgrades of a ladder that is about a loop. Time alone does not move them on."""

    def _link(self) -> None:
        """Gives each thing that can change the mask of what reads it."""
        scope, scores = self.scope, {node.stage or "run": node for node in self.scores}
        self.stage_readers = dict.fromkeys(scope.stages, STAGES)
        self.stage_parts = {
            stage.id: scores[stage.id].bit | sum(self.states[state].bit for state in stage.states)
            for stage in scope.stages.values()
        }
        self.slack_readers = self.counter_readers = 0
        for (name, member), readers in self._readers.items():
            if state := self.states.get(name):
                if member == "score":
                    state.score_readers |= readers
                elif member in _READING_MEMBERS:
                    state.value_readers |= readers
                else:
                    for moved in (name, *state.spec.upstream) if member == "blocked" else (name,):
                        self.states[moved].status_readers |= readers
            elif name in scores and member in ("score", "risk"):
                scores[name].readers |= readers
            elif name in scores and member == "slack":
                self.slack_readers |= readers
                if name in scope.stages:
                    self.stage_readers[name] |= readers
            elif name in scope.stages:
                self.stage_readers[name] |= readers
            else:
                self.counter_readers |= readers
        budgets = {"run": scope.deadline} | {stage.id: stage.budget for stage in scope.stages.values()}
        self.slack_read = tuple((name, budget) for name, budget in budgets.items() if (name, "slack") in self._readers)
        """`run`, and the stages, whose slack some rule reads. Each has its budget."""


@lru_cache(maxsize=256)
def plan_of(scope: Scope, limits: Limits) -> Plan:
    return Plan(scope, limits)


def _criteria(state: State) -> list[Expression]:
    return [criterion for criterion in (state.healthy, state.failed, state.recovered) if criterion]


def _expressions(scope: Scope) -> Iterator[Expression]:
    found: list[object] = [scope.score, *scope.placeholders]
    for state in scope.states.values():
        found += [*_criteria(state), state.score, state.derive, state.quorum]
    found += [stage.score for stage in scope.stages.values()]
    found += [policy.when for policy in scope.policies.values()]
    found += [check for edge in scope.edges.values() for check in edge.checks]
    for effect in scope.effects.values():
        found += [*effect.checks, effect.approval and effect.approval.when]
    return (expression for expression in found if isinstance(expression, Expression))
