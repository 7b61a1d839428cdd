"""Fits a live run to changed rules."""

from keystate.engine.policies import triggers
from keystate.engine.run import PolicyData, StageData, StateData
from keystate.engine.states import computed, levels
from keystate.engine.turn import Turn
from keystate.rules.model import Scope, State


def adapt(turn: Turn, old: Scope) -> None:
    """The turn has the new rules. What they did not change keeps its streaks, timers and attempts."""
    run, new = turn.run, turn.plan.scope
    if run.phase != "live":
        return
    run.stages = {stage: run.stages.get(stage) or StageData() for stage in new.stages}
    run.states = {state: run.states.get(state) or StateData() for state in new.states}
    run.causes = [cause for cause in run.causes if cause in new.states]
    for spec in new.states.values():
        if (before := old.states.get(spec.id)) is None:
            continue
        node, data = turn.plan.states[spec.id], run.states[spec.id]
        if _kind(spec) != _kind(before):
            data.observation = None  # Votes and derived values mean nothing to another kind of observer.
        recounted = bool(spec.combine and _electorate(spec) != _electorate(before)) and _recount(turn, spec, data)
        if recounted or _criteria(spec) != _criteria(before):
            levels.judge_again(turn, node)
        levels.rescore(turn, node, data)
    for before_policy in old.policies.values():
        policy, used = new.policies.get(before_policy.id), run.policies.get(before_policy.id)
        if used and (policy is None or (policy.type, policy.dry_run) != (before_policy.type, before_policy.dry_run)):
            triggers.close(turn, before_policy, used, "rules_changed")
            # The count of firings stays, so that no later action of that name repeats an id.
            run.policies[before_policy.id] = PolicyData(firings=used.firings)


def _recount(turn: Turn, spec: State, data: StateData) -> bool:
    """Tells whether the votes that still count gave a reading."""
    if (observation := data.observation) is None:
        return False
    if spec.producers:
        observation.votes = {agent: vote for agent, vote in observation.votes.items() if agent in spec.producers}
    computed.count_votes(turn, turn.plan.states[spec.id], data, data.reading.confidence if data.reading else None)
    return not observation.short


def _kind(state: State) -> tuple[bool, bool, bool]:
    return state.derive is None, state.combine is None, state.combine == "agreement"


def _electorate(state: State) -> list[object]:
    return [set(state.producers), state.combine, state.quorum if isinstance(state.quorum, int) else state.quorum.text]


def _criteria(state: State) -> list[object]:
    texts = [criterion and criterion.text for criterion in (state.healthy, state.failed, state.recovered)]
    return [*texts, state.schema and state.schema.source]
