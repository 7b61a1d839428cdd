"""Tells where a stored run stands, and why. It changes nothing."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from keystate.engine.explain import prediction
from keystate.engine.explain.calls import stuck_reason
from keystate.engine.explain.conditions import values_read
from keystate.engine.explain.reasons import explain_exhaustion, explain_policy
from keystate.engine.explain.states import explain_state
from keystate.engine.facts import COUNTERS, RunFacts
from keystate.engine.gates import approvals
from keystate.engine.plan import plan_of
from keystate.engine.policies.firing import is_ready
from keystate.engine.policies.holds import why_held
from keystate.engine.policies.triggers import awaits_score
from keystate.engine.run import NEVER, UNHEALTHY, PolicyData, Run, StageData, StateData
from keystate.engine.states.levels import contrary_streak
from keystate.engine.storage import snapshot
from keystate.engine.storage.ended_runs import Ended
from keystate.engine.storage.ledger import UNSENT, EffectData
from keystate.engine.timers import due_age, goes_stale_at, stale_at
from keystate.engine.turn import Cache, Turn
from keystate.messages import standing as s
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.records import RunRecord, StateSummary, Summary
from keystate.messages.times import format_duration, format_time
from keystate.rules.model import INSTRUCTIONS, FunctionHung, Policy, Scope, Stage, State


def describe(
    scope: Scope,
    run: str,
    parts: Mapping[str, bytes],
    now: int,
    *,
    ended: RunRecord | None = None,
    verdicts: Mapping[str, bool] | None = None,
) -> s.RunStanding | None:
    """`parts` are the run's stored values. An ended run keeps little but its effects, so `ended` tells the rest."""
    if snapshot.RUN in parts:
        data = snapshot.load(parts[snapshot.RUN], Run)
    elif snapshot.ENDED in parts:
        data = Run(phase="ended", seq=snapshot.load(parts[snapshot.ENDED], Ended).seq)
    elif ended is not None:
        data = Run(phase="ended", seq=ended.seq or 0)
    else:
        return None
    plan = plan_of(scope, DEFAULT_LIMITS)
    turn = Turn(
        plan, run, data, snapshot.load_ledger(parts), Cache(plan.everything), max(now, data.heard_at), data.passed_at
    )
    standing = _of_run(turn)
    if data.phase == "live":
        with suppress(FunctionHung):  # The rest of the run can still be shown.
            _add_judgement(turn, standing)
    elif data.phase != "quarantined" and ended is not None and ended.summary is not None:
        _add_summary(scope, standing, ended, ended.summary)
    if open_challenges := standing.summary.open_challenges if standing.summary else data.open_challenges:
        standing.counters["open_challenges"] = open_challenges
    standing.verdicts.update(verdicts or {})
    if standing.summary is not None:
        standing.summary = replace(standing.summary, verdicts=standing.verdicts)
    return standing


def _of_run(turn: Turn) -> s.RunStanding:
    run, scope = turn.run, turn.plan.scope
    return s.RunStanding(
        scope=scope.name,
        run=turn.name,
        status=run.phase if run.paused_at is None else "paused",
        seq=run.seq,
        started=_time(run.started_at or None),
        owner=scope.owner,
        rules=scope.revision,
        score=run.score,
        risk=run.risk,
        causes=run.causes,
        mode=run.mode,
        labels=run.labels,
        invariants=run.invariants,
        counters=RunFacts(turn).counters(),
        states={},
        stages={},
        policies={},
        effects={name: _of_effect(turn, data) for name, data in (turn.ledger.effects.items() if turn.ledger else ())},
        commitments={
            name: s.CommitmentStanding(status=data.status, agent=data.agent, to=data.to, due=_time(data.due_at))
            for name, data in run.commitments.items()
        },
        challenges=[data.challenge for data in (turn.ledger.challenges or {}).values()] if turn.ledger else [],
        authority=run.authority or {},
        tried=list(run.tried),
        verdicts=run.verdicts,
        paused_at=_time(run.paused_at),
        claimed_by=run.claimed_by,
        refusal=run.refusal,
        stuck_reason=stuck_reason(run),
        attempt=run.attempt,
        waits=[
            s.WaitStanding(
                agent=wait.agent,
                reason=wait.reason,
                since=format_time(wait.since_at),
                until=format_time(wait.until_at),
                effect=wait.effect,
            )
            for wait in run.waits
        ],
        parent=run.family.parent if run.family else None,
    )


def _add_judgement(turn: Turn, standing: s.RunStanding) -> None:
    run, scope, facts = turn.run, turn.plan.scope, RunFacts(turn)
    # A view can hold rules that are a moment ahead of the run, or behind it.
    run.states = {state: run.states.get(state) or StateData() for state in scope.states}
    run.stages = {stage: run.stages.get(stage) or StageData() for stage in scope.stages}
    run.causes = [cause for cause in run.causes if cause in scope.states]
    standing.slack = facts.run("slack")
    if reason := prediction.explain(run.prediction, scope.predictor):
        risk, likely = facts.run("failure_risk"), facts.run("likely_to_fail")
        standing.prediction = s.PredictionStanding(failure_risk=risk, likely_to_fail=likely, reason=reason)
    standing.states = {state.id: _of_state(turn, state) for state in scope.states.values()}
    for stage in scope.stages.values():
        data = run.stages[stage.id]
        standing.stages[stage.id] = _of_stage(stage, data.status, data.score, facts.stage(stage.id, "slack"))
    for policy in scope.policies.values():
        used = run.policies.get(policy.id) or PolicyData()
        standing.policies[policy.id] = _of_policy(policy, turn.name, *_why(turn, policy, used), used.firings, used.used)
        if _has_cleared(turn, policy):
            told = standing.policies[policy.id]
            told.cleared, told.reason = True, "what set it off is over; it stays active until the run is resumed"


def _has_cleared(turn: Turn, policy: Policy) -> bool:
    data = turn.run.policies.get(policy.id)
    return bool(policy.type == "takeover" and data and data.open and not _may_hold(turn, policy))


def _may_hold(turn: Turn, policy: Policy) -> bool:
    """Whether its condition, or that of a policy that led to it, still holds. Silence is not a recovery."""
    run, when = turn.run, policy.when
    unheard = any(
        data.status in ("stale", "missing") or (data.status == "pending" and data.reopened_at is not None)
        for data in run.states.values()
    )
    if when and (when.evaluate(RunFacts(turn)) is True or unheard):
        return True
    led = [parent for parent in policy.parents if parent in run.policies and run.policies[parent].wanted]
    return any(_may_hold(turn, turn.plan.scope.policies[parent]) for parent in led)


def _add_summary(scope: Scope, standing: s.RunStanding, ended: RunRecord, summary: Summary) -> None:
    standing.status, standing.started, standing.ended = "ended", summary.started, ended.time
    standing.outcome, standing.verified, standing.summary = ended.outcome, ended.verified, summary
    standing.seq, standing.rules = max(standing.seq, ended.seq or 0), summary.rules
    standing.score, standing.risk, standing.causes = summary.score, summary.risk, summary.causes
    standing.mode, standing.labels, standing.attempt = summary.mode, summary.labels, ended.attempt
    standing.verdicts = {**summary.verdicts, **standing.verdicts}
    unsettled = standing.counters["unsettled"] if standing.effects else summary.unsettled
    standing.counters = {name: getattr(summary, name) or 0 for name in COUNTERS} | {"unsettled": unsettled}
    for name, state in summary.states.items():
        cause = name in summary.causes
        blocked = state.status in UNHEALTHY and not cause
        standing.states[name] = _of_summary(scope.states.get(name), state, cause=cause, blocked=blocked)
    for name, status in summary.stages.items():
        standing.stages[name] = _of_stage(scope.stages.get(name), status, None, None)
    for policy in scope.policies.values():
        firings = summary.firings.get(policy.id, 0)
        reason = f"it fired {firings} time(s) before the run ended" if firings else "it never fired"
        standing.policies[policy.id] = _of_policy(
            policy, standing.run, "fired" if firings else "idle", reason, firings, 0
        )


def _of_state(turn: Turn, spec: State) -> s.StateStanding:
    run = turn.run
    data = run.states[spec.id]
    value, reason = data.reading.value if data.reading else None, explain_state(turn, spec)
    summary = StateSummary(status=data.status, value=value, score=data.score, reason=reason)
    state = _of_summary(spec, summary, cause=spec.id in run.causes, blocked=RunFacts(turn).state(spec.id, "blocked"))
    state.level, state.agent, state.reported_at = data.level, data.agent, _time(data.observed_at)
    state.confidence = data.reading.confidence if data.reading else None
    state.streak, state.streak_needed = contrary_streak(spec, data) or (0, None)
    if spec.ttl is not None and data.observed_at is not None:
        instant = stale_at(spec, data) if data.status == "stale" else goes_stale_at(run, spec, data)
        state.stale_at = format_time(instant) if instant < NEVER else None
    if data.level is None and (due := due_age(run, spec)) is not None and data.status == "pending":
        state.due_at = _time(run.instant(due))
    return state


def _of_summary(spec: State | None, state: StateSummary, *, cause: bool, blocked: bool) -> s.StateStanding:
    criteria = {"healthy": spec.healthy, "failed": spec.failed, "recovered": spec.recovered} if spec else {}
    return s.StateStanding(
        status=state.status,
        value=state.value,
        score=state.score,
        reason=state.reason or "",
        cause=cause,
        blocked=blocked,
        criteria={name: criterion.text for name, criterion in criteria.items() if criterion},
        dependencies=list(spec.dependencies) if spec else [],
        inputs=list(spec.derive.states) if spec and spec.derive else [],
        stage=spec.stage if spec else None,
        description=spec.description if spec else None,
        optional=spec.optional if spec else False,
    )


def _of_stage(stage: Stage | None, status: str, score: float | None, slack: float | None) -> s.StageStanding:
    states, after = (list(stage.states), list(stage.after)) if stage else ([], [])
    return s.StageStanding(status=status, states=states, after=after, score=score, slack=slack)


def _of_policy(policy: Policy, run: str, status: Any, reason: str, firings: int, used: int) -> s.PolicyStanding:
    return s.PolicyStanding(
        type=policy.type,
        tier=policy.tier,
        when=policy.when.text if policy.when else None,
        then=policy.then,
        dry_run=policy.is_dry_in(run),
        held_out=bool(policy.holdout) and policy.is_dry_in(run),
        status=status,
        reason=reason,
        firings=firings,
        attempts=len(policy.attempts),
        attempts_used=used,
    )


def _why(turn: Turn, policy: Policy, data: PolicyData) -> tuple[str, str]:
    if data.excused_age is not None:
        how = "the run was resumed" if policy.type == "takeover" else "its target has carried it out"
        return "excused", f"{how}; it fires again only if things get worse"
    if not data.wanted:
        return _why_idle(turn, policy)
    if turn.plan.observed and awaits_score(turn, policy, data):
        return "waiting", "an observer has yet to score the latest work"
    if data.exhausted:
        return "exhausted", explain_exhaustion(turn, policy)
    wanted = explain_policy(turn, policy)
    if is_ready(turn.run, policy, data):
        held = why_held(turn, policy, data)
        return ("held", f"{held[1]}. {wanted}") if held else ("delayed", f"keystate is blind. {wanted}")
    if data.awaits_call and (data.wait_ends or 0) <= turn.run.passed_age:
        return "waiting", f"it goes on only if another call makes no progress. {wanted}"
    if policy.type in INSTRUCTIONS:
        left = max(0, (data.wait_ends or 0) - turn.run.age(turn.now)) // 1000 * 1000
        return "waiting", f"attempt {max(data.used, 1)} has another {format_duration(left)} to work. {wanted}"
    if data.open:
        return "fired", wanted
    return "delayed", f"it fired less than {format_duration(policy.wait)} ago. {wanted}"


def _why_idle(turn: Turn, policy: Policy) -> tuple[str, str]:
    reasons = []
    if policy.when:
        result, values = policy.when.evaluate(RunFacts(turn)), values_read(turn, RunFacts(turn), policy.when)
        if result is True and turn.run.deferred:
            return "delayed", "its condition holds, but policies wait while keystate is blind"
        verdict = "is false" if result is False else "is about to be seen" if result is True else "cannot be judged yet"
        reasons.append(f"its condition {verdict}{f' ({values})' if values else ''}")
    if policy.parents:
        reasons.append(f"{' and '.join(policy.parents)} {'is' if len(policy.parents) == 1 else 'are'} not exhausted")
    return "idle", ", and ".join(reasons) or "it has no `when`, and no `then` names it"


def _of_effect(turn: Turn, data: EffectData) -> s.EffectStanding:
    return s.EffectStanding(
        name=data.name,
        status=data.status,
        since=format_time(data.since_at),
        intent=data.intent,
        intent_hash=data.intent_hash,
        planned_by=data.planned_by,
        sends=data.leaves,
        receipt=data.receipt,
        expires_at=_time(data.due_at) if data.status in UNSENT else None,
        approvers=list(approvals.approvers(turn, data)),
        evidence=data.evidence,
        evidence_hash=data.evidence_hash,
        blind=data.blind,
        recommendation=None if approvals.withholds(data) else data.recommendation,
        reviews=approvals.shown_reviews(data),
        reviews_needed=data.reviews_needed,
        key=data.key,
        refused_receipts=list(data.refused_receipts),
        needs_operator=data.needs_operator,
        planned_at=_time(data.planned_at),
        withheld=approvals.withholds(data),
    )


def _time(instant: int | None) -> str | None:
    return None if instant is None else format_time(instant)
