"""Fits a live run to changed rules. What they did not change keeps its streaks, timers and attempts."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from keystate.engine import dispatch, timers
from keystate.engine.plan import plan_of
from keystate.engine.policies import actions, observers, triggers
from keystate.engine.rule_changes import time_limits
from keystate.engine.rule_changes.renames import Renames, criteria, renames
from keystate.engine.run import NEVER, PolicyData, StageData, StateData
from keystate.engine.states import aggregator, computed, levels, stages
from keystate.engine.turn import Cache, Turn
from keystate.rules.model import Policy, Scope, State


def apply_edit(turn: Turn, old: Scope) -> None:
    """The turn has the new rules, and everything marked."""
    run = turn.run
    time_limits.fit_idle_timeout(turn, old)
    if run.phase != "live":
        dispatch.evaluate(turn)
        return
    was, called = renames(old, turn.plan.scope), _open_takeovers(turn, old)
    due = {name: timers.due_age(run, spec) for name, spec in old.states.items()}
    wanted = (
        set(_with_reasons(replace(turn, plan=plan_of(old, turn.plan.limits), cache=Cache(0)))) if run.policies else ()
    )
    if turn.plan.scope.predictor_id != old.predictor_id and run.steps:
        run.prediction = None  # Its running sum is of the old model's weights.
    run.deadline_from = time_limits.start_of(
        run.deadline_from, run.age(turn.now), old.deadline, turn.plan.scope.deadline
    )
    _fit_stages(turn, old, was)
    _fit_states(turn, old, was, due)
    observers.fit(turn, old, was.states)
    _fit_policies(turn, old, was)
    if wanted:
        _resolve_unwanted(turn, {name for name, former in was.policies.items() if former in wanted})
    dispatch.evaluate(turn)
    if called and run.paused_at is not None and not run.claimed_by and not _open_takeovers(turn, turn.plan.scope):
        # The takeover's page has just been resolved, and nothing else would bring a person to the run.
        reason = f"an edit removed or changed {called[0]}, which had paused the run. Resume or abort the run"
        run.reminded_at = turn.now
        actions.keep_open(turn, actions.built_in(turn, "alert", "still_paused", reason, {}))


def _fit_stages(turn: Turn, old: Scope, was: Renames) -> None:
    run, new = turn.run, turn.plan.scope
    run.stages = {name: run.stages[was.stages[name]] if name in was.stages else StageData() for name in new.stages}
    for stage in new.stages.values():
        data = run.stages[stage.id]
        if stage.id not in was.stages:
            # Skipping it would hide those of its states that the run already has.
            if time_limits.is_past(run, new, stage.id) and was.states.keys().isdisjoint(stage.states):
                stages.skip(turn, stage.id)
        elif data.status == "started":
            start, budget = data.budget_from or data.start_age or 0, old.stages[was.stages[stage.id]].budget
            data.budget_from = time_limits.start_of(start, run.age(turn.now), budget, stage.budget)


def _fit_states(turn: Turn, old: Scope, was: Renames, due: dict[str, int | None]) -> None:
    run, new = turn.run, turn.plan.scope
    run.states = {name: run.states[was.states[name]] if name in was.states else StateData() for name in new.states}
    run.causes = [name for name in new.states if was.states.get(name) in run.causes]
    for spec in new.states.values():
        node, data = turn.plan.states[spec.id], run.states[spec.id]
        before = old.states.get(was.states.get(spec.id, ""))
        time_limits.fit_due(turn, before, due[before.id] if before else None, spec, data)
        if spec.id in was.look_alikes:
            data.due_floor = NEVER  # The run's agents may go on reporting it under its old name.
        if before is None:
            continue
        if _kind(spec) != _kind(before):
            data.observation = None  # Votes and derived values mean nothing to another kind of observer.
        time_limits.fit_ttl(turn, before, spec, data)
        recounted = bool(spec.combine and _electorate(spec) != _electorate(before)) and _recount(turn, spec, data)
        if recounted or criteria(spec) != criteria(before):
            levels.judge_again(turn, node)
        levels.rescore(turn, node, data)


def _recount(turn: Turn, spec: State, data: StateData) -> bool:
    """Tells whether the votes that still count gave a reading. New voters get time to vote."""
    if (observation := data.observation) is not None:
        if spec.producers:
            observation.votes = {agent: vote for agent, vote in observation.votes.items() if agent in spec.producers}
        computed.count_votes(turn, turn.plan.states[spec.id], data, data.reading.confidence if data.reading else None)
        if not observation.short:
            return True
    if data.reading and data.status != "stale":
        data.fresh_until = turn.now + (spec.ttl or spec.due or turn.plan.scope.idle_timeout)
    return False


def _fit_policies(turn: Turn, old: Scope, was: Renames) -> None:
    run, new = turn.run, turn.plan.scope
    heirs = {former: name for name, former in was.policies.items()}
    for before in old.policies.values():
        if (data := run.policies.get(before.id)) is None:
            continue
        policy = new.policies.get(heirs.get(before.id, ""))
        if policy is None or policy.type != before.type or policy.is_dry_in(turn.name) != before.is_dry_in(turn.name):
            triggers.close(turn, before, data, "rules_changed")
            # The count of firings stays, so that no later action of that name repeats an id.
            run.policies[before.id] = PolicyData(firings=data.firings)
            continue
        if policy.id != before.id:
            _rename(turn, before, policy, data)
        if policy.type == "takeover" and data.open and policy.then and was.policies.get(policy.then, "") != before.then:
            # The person who was called has not had a wait that ends in this.
            data.wait_ends = max(data.wait_ends or 0, turn.now + policy.wait)


def _rename(turn: Turn, before: Policy, policy: Policy, data: PolicyData) -> None:
    run = turn.run
    run.policies[before.id] = PolicyData(firings=data.firings, renamed_to=policy.id)
    data.firings, data.renamed_to = max(data.firings, run.policies.get(policy.id, data).firings), None
    run.policies[policy.id] = data
    run.modes = run.modes and {policy.id if name == before.id else name: mode for name, mode in run.modes.items()}
    if alert := run.open_alerts.pop(f"exhausted/{before.id}", None):
        run.open_alerts[f"exhausted/{policy.id}"] = alert


def _with_reasons(turn: Turn) -> Iterator[str]:
    """The wanted policies that still have a reason to act, parents first."""
    plan = turn.plan
    turn.cache.true = sum(bit for bit, condition in plan.conditions.items() if condition(turn) is True)
    for policy in plan.parents_first:
        data = turn.run.policies.get(policy.id)
        if data and data.wanted and triggers.has_reasons(turn, policy, data):
            yield policy.id


def _resolve_unwanted(turn: Turn, wanted: Collection[str]) -> None:
    """A policy that the edit leaves without a reason to act has not seen a recovery."""
    turn.run.pass_time(turn.passing)
    aggregator.update(turn)
    for policy in turn.plan.parents_first:
        data = turn.run.policies[policy.id] if policy.id in wanted else None
        if data and data.wanted and not _awaits_resume(turn, policy, data) and policy.id not in _with_reasons(turn):
            triggers.close(turn, policy, data, "rules_changed")
            data.told_exhausted = False


def _open_takeovers(turn: Turn, scope: Scope) -> list[str]:
    known = ((scope.policies.get(name), data) for name, data in turn.run.policies.items())
    return [policy.id for policy, data in known if policy and _awaits_resume(turn, policy, data)]


def _awaits_resume(turn: Turn, policy: Policy, data: PolicyData) -> bool:
    return policy.type == "takeover" and bool(data.open) and not policy.is_dry_in(turn.name)


def _kind(state: State) -> tuple[bool, bool, bool]:
    return state.derive is None, state.combine is None, state.combine == "agreement"


def _electorate(state: State) -> list[object]:
    return [set(state.producers), state.combine, state.quorum if isinstance(state.quorum, int) else state.quorum.text]
