"""How often a scope's predictor flags runs that go on to succeed, and the alert when that rate drifts."""

from math import sqrt

from keystate.engine.policies.actions import action_id, scope_alert
from keystate.engine.storage import snapshot
from keystate.engine.storage.slots import FalseAlarms, ScopeRuns
from keystate.messages.log import PredictionResult
from keystate.messages.records import ClearedRecord, Record
from keystate.messages.standing import FalseAlarmStanding
from keystate.messages.times import format_time
from keystate.rules.model import Scope
from keystate.rules.predictor import Predictor

COMMAND = "predictor_drift"
WINDOW = 200
FEWEST_RUNS = 20


def count(group: ScopeRuns, result: PredictionResult, now: int) -> list[Record]:
    scope, predictor = group.plan.scope, group.plan.scope.predictor
    if predictor is None or result.model != scope.predictor_id or group.deleted:
        return []
    tally = group.false_alarms = group.false_alarms or FalseAlarms(result.model)
    tally.latest = tally.latest[1 - WINDOW :] + bytes([result.flagged])
    runs, flagged = len(tally.latest), sum(tally.latest)
    low, high = _usual_rates(predictor)
    seen = f"The predictor flagged {flagged} of the latest {runs} runs that succeeded ({flagged / runs:.0%})"
    if tally.alert is not None:
        return _clear(group, f"{seen}, which is as expected.", now) if low <= flagged / runs <= high else []
    # The test is repeated after every run, so it takes a wide margin to keep chance from raising the alert.
    if runs >= FEWEST_RUNS and flagged > runs * high + _margin(runs, high) + 2:
        effect, expected = "Its warnings disturb good runs", _expected(predictor)
    elif flagged < runs * low - _margin(runs, low):
        effect, expected = "It may be missing failures too", predictor.flagged
    else:
        return []
    tally.alert, tally.dry_run = action_id(scope.name, COMMAND, result.model, now), scope.dry_run
    reason = (
        f"{seen}, where about {expected:.0%} was expected. {effect}. A change of the agent's model, prompt or tools "
        "can cause this. Train it again on recent runs with `keystate learn`."
    )
    parameters = {"flagged": flagged, "runs": runs, "expected": expected}
    return [scope_alert(scope, tally.alert, COMMAND, reason, parameters, now)]


def follow_rules(group: ScopeRuns, now: int) -> list[Record]:
    """The count belongs to one model."""
    tally = group.false_alarms
    if tally is None or (tally.model == group.plan.scope.predictor_id and not group.deleted):
        return []
    records = _clear(group, "The predictor was replaced or removed.", now)
    group.false_alarms = None
    return records


def describe_false_alarms(scope: Scope, stored: bytes | None) -> FalseAlarmStanding | None:
    if scope.predictor is None:
        return None
    tally = snapshot.load(stored, FalseAlarms) if stored else None
    if tally is None or tally.model != scope.predictor_id:
        tally = FalseAlarms(scope.predictor_id)
    runs, flagged, expected = len(tally.latest), sum(tally.latest), _expected(scope.predictor)
    return FalseAlarmStanding(runs=runs, flagged=flagged, expected=expected, drifted=tally.alert is not None)


def _expected(predictor: Predictor) -> float:
    return max(predictor.false_alarms, predictor.flagged)


def _usual_rates(predictor: Predictor) -> tuple[float, float]:
    expected = _expected(predictor)
    return predictor.flagged / 2, min(1.5 * expected, (1 + expected) / 2)


def _margin(runs: int, rate: float) -> float:
    return 3 * sqrt(runs * rate * (1 - rate))


def _clear(group: ScopeRuns, reason: str, now: int) -> list[Record]:
    tally, scope = group.false_alarms, group.entry.scope
    if tally is None or tally.alert is None:
        return []
    actions, tally.alert = [tally.alert], None
    time = format_time(now)
    return [
        ClearedRecord(time=time, scope=scope, command=COMMAND, reason=reason, actions=actions, dry_run=tally.dry_run)
    ]
