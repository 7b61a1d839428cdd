"""Rolls states up into stage and run scores, risk and causes."""

from keystate.engine.facts import RunFacts, risk_of, rounded, score_run, score_stage
from keystate.engine.run import UNHEALTHY, Shown
from keystate.engine.states import evaluator, stages
from keystate.engine.turn import Turn
from keystate.messages.records import ReliabilityRecord
from keystate.rules.model import State


def update(turn: Turn) -> None:
    """Brings states, stages and scores up to the instant."""
    run, scope, facts = turn.run, turn.plan.scope, RunFacts(turn)
    order = scope.order if turn.only_report is None else turn.plan.after_report[turn.only_report]
    turn.only_report = None
    while True:
        for node in order:
            if isinstance(node, State):
                evaluator.refresh(turn, node)
            elif node is None:
                run.score = score_run(facts)
            else:
                run.stages[node.id].score = score_stage(facts, node)
        turn.reported = ()
        # A stage that starts has slack and a score, and makes states due, so all is computed again.
        if not (scope.stages and stages.advance(turn)):
            break
        order = scope.order
    run.risk = risk_of(scope, run.score)
    if run.score is not None and (run.lowest_score is None or run.score < run.lowest_score):
        run.lowest_score = run.score
    run.causes = unhealthy = [state for state, data in run.states.items() if data.status in UNHEALTHY]
    if len(unhealthy) > 1:
        run.causes = [state for state in unhealthy if set(scope.states[state].upstream).isdisjoint(unhealthy)]
    if unhealthy:
        run.causes = [state for state in run.causes if run.states[state].blocked_until is None]
    _record_change(turn)


def as_shown(score: float | None) -> float | None:
    return None if score is None else rounded(score, 2)


def _record_change(turn: Turn) -> None:
    run = turn.run
    scores = {stage: as_shown(data.score) for stage, data in run.stages.items()} if run.stages else {}
    now = Shown(as_shown(run.score), run.risk, run.causes, scores)
    if now != (run.shown or Shown(stages=dict.fromkeys(scores))):
        run.shown = now
        turn.records.append(ReliabilityRecord(score=now.score, risk=now.risk, stages=scores, causes=now.causes))
