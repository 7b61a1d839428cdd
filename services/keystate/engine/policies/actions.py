"""Builds actions: those of policies, keystate's own alerts, and the snapshot that goes with a takeover."""

from hashlib import sha256
from typing import Any

from msgspec.structs import asdict

from keystate.engine.explain.calls import stuck_reason
from keystate.engine.explain.reasons import explain_policy
from keystate.engine.explain.states import explain_state
from keystate.engine.facts import RunFacts
from keystate.engine.run import OpenAlert, PolicyData, RecentCall
from keystate.engine.turn import Turn
from keystate.engine.values import as_shown
from keystate.messages.chain import sorted_json
from keystate.messages.records import ActionRecord, ActionType, Attempt, Call, ClearedRecord, Snapshot, StateSummary
from keystate.messages.times import SECOND, format_time
from keystate.rules.model import Action, Policy, Scope

REMEMBERED_ATTEMPTS = 20
_OPEN_IDS = 100
_BUILT_IN_TIERS = {"alert": 0, "reconcile": 1, "decision": 1, "mode": 2, "pause": 3, "resume": 3, "abort": 3}


def action_id(*identity: object) -> str:
    return sha256(sorted_json(identity)).hexdigest()[:32]


def run_identity(turn: Turn) -> tuple[object, ...]:
    """Two attempts can start in one millisecond."""
    run = turn.run
    return turn.plan.scope.name, turn.name, run.started_at if run.attempt == 1 else (run.started_at, run.attempt)


def of_policy(turn: Turn, policy: Policy, data: PolicyData, action: Action, attempt: int) -> ActionRecord:
    run, scope, refusal = turn.run, turn.plan.scope, turn.run.refusal
    data.firings += 1
    record = ActionRecord(
        id=action_id(*run_identity(turn), policy.id, data.firings),
        policy=policy.id,
        type=policy.type,
        tier=policy.tier,
        attempt=attempt,
        target=action.target,
        command=action.command,
        parameters=_filled(action.parameters, RunFacts(turn)),
        reason=explain_policy(turn, policy),
        rules=scope.revision,
        owner=(refusal and refusal.owner) or scope.owner,
        runbook=(refusal and refusal.runbook) or policy.runbook or scope.runbook,
        dry_run=policy.is_dry_in(turn.name),
        holdout=policy.holdout or None,
        mode=action.mode,
        skip=action.skip,
        causes=tuple(run.causes),
        tried=run.tried,
        refusal=refusal,
        snapshot=snapshot(turn) if policy.tier == 3 else None,
    )
    _add(turn, record)
    if policy.type != "alert" and not record.dry_run:
        tried = Attempt(
            id=record.id,
            time=format_time(turn.now),
            policy=policy.id,
            type=policy.type,
            attempt=attempt,
            target=action.target,
            command=action.command,
            parameters=record.parameters,
        )
        run.tried = (*run.tried[1 - REMEMBERED_ATTEMPTS :], tried)
    return record


def built_in(turn: Turn, type_: ActionType, command: str, reason: str, parameters: dict[str, Any]) -> ActionRecord:
    """An action of no policy. The caller may fill in more of it until the turn is sealed."""
    run, scope, tier = turn.run, turn.plan.scope, _BUILT_IN_TIERS[type_]
    firings = run.built_in_firings[command] = run.built_in_firings.get(command, 0) + 1
    record = ActionRecord(
        id=action_id(*run_identity(turn), None, command, firings),
        policy=None,
        type=type_,
        tier=tier,
        attempt=1,
        target=None,
        command=command,
        parameters=parameters,
        reason=reason,
        rules=scope.revision,
        owner=scope.owner,
        runbook=scope.runbook,
        # A person's command or decision is no trial: it really takes effect, so the agents must hear of it.
        dry_run=scope.dry_run and type_ in ("alert", "reconcile"),
        causes=tuple(run.causes),
        tried=run.tried,
        refusal=run.refusal,
        snapshot=snapshot(turn) if tier == 3 else None,
        final=True,
    )
    _add(turn, record)
    return record


def _add(turn: Turn, record: ActionRecord) -> None:
    turn.records.append(record)
    if record.pauses:
        turn.run.paused_seq = turn.run.seq + len(turn.records) - turn.sealed


def keep_open(turn: Turn, record: ActionRecord, subject: str = "") -> None:
    """Notes a built-in action whose matter goes on, until `clear` says that it is over."""
    record.final = False
    alert = turn.run.open_alerts.setdefault(f"{record.command}/{subject}", OpenAlert([], record.dry_run))
    alert.actions.append(record.id)
    del alert.actions[1:-_OPEN_IDS]


def clear(turn: Turn, command: str, subject: str, reason: str) -> None:
    if alert := turn.run.open_alerts.pop(f"{command}/{subject}", None):
        turn.records.append(ClearedRecord(command=command, reason=reason, actions=alert.actions, dry_run=alert.dry_run))


def snapshot(turn: Turn) -> Snapshot:
    turn.seal()  # So that `recent` has what just happened.
    run = turn.run
    return Snapshot(
        score=as_shown(run.score),
        risk=run.risk,
        mode=run.mode,
        causes=run.causes,
        states=state_summaries(turn),
        stages={stage: data.status for stage, data in run.stages.items()},
        recent=list(run.recent),
        tried=list(run.tried),
        counters={name: float(count) for name, count in RunFacts(turn).counters().items()},
        invariants=run.invariants,
        labels=run.labels,
        calls=tuple(map(_call, run.calls)),
        stuck_reason=stuck_reason(run),
        open_challenges=tuple(each.claim for each in turn.ledger.open_challenges()) if turn.ledger else (),
    )


def _call(call: RecentCall) -> Call:
    seconds = None if call.duration is None else call.duration / SECOND
    fields: dict[str, Any] = asdict(call) | {"time": format_time(call.time), "duration": seconds}
    return Call(**fields)


def _filled(value: Any, facts: RunFacts) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, facts) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, facts) for item in value]
    return value(facts) if callable(value) else value


def scope_alert(
    scope: Scope, alert_id: str, command: str, reason: str, parameters: dict[str, Any], now: int
) -> ActionRecord:
    """For the scope's owner. It belongs to no run."""
    return ActionRecord(
        time=format_time(now),
        scope=scope.name,
        id=alert_id,
        policy=None,
        type="alert",
        tier=0,
        attempt=1,
        target=None,
        command=command,
        parameters=parameters,
        reason=reason,
        rules=scope.revision,
        owner=scope.owner,
        runbook=scope.runbook,
        dry_run=scope.dry_run,
    )


def unpriced_alert(scope: Scope, model: str, now: int) -> ActionRecord:
    """It is about a scope and a model, so every partition gives it the same id."""
    which = f"the model {model}" if model else "model calls that name no model"
    reason = (
        f"keystate has no price for {which}, or got no token counts, so run.cost is too low and the rules that "
        "read it can miss overspending. Add a price under `prices` in the scope, or send `cost` with each call."
    )
    alert_id = action_id(scope.name, "unpriced", model)
    alert = scope_alert(scope, alert_id, "unpriced", reason, {"model": model or None}, now)
    alert.final = True
    return alert


def state_summaries(turn: Turn) -> dict[str, StateSummary]:
    return {
        state: StateSummary(
            status=data.status,
            value=data.reading.value if data.reading else None,
            score=data.score,
            reason=explain_state(turn, turn.plan.scope.states[state]),
        )
        for state, data in turn.run.states.items()
    }
