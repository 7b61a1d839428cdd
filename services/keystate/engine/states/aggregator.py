"""Computes the marked states and scores again, and rolls them up into risk and causes."""

from typing import Any

from msgspec.structs import replace

from keystate.engine.plan import CAUSES, RELIABILITY, STAGE_SCORES, STAGES, ScoreNode, StateNode
from keystate.engine.reads import is_blocked, risk_of
from keystate.engine.run import UNHEALTHY, Run, Shown
from keystate.engine.states import evaluator, stages
from keystate.engine.turn import Turn
from keystate.engine.values import as_score, as_shown
from keystate.messages.records import ReliabilityRecord
from keystate.rules.model import Scope


def update(turn: Turn) -> None:
    """Brings states, stages and scores up to the instant."""
    run, plan, cache = turn.run, turn.plan, turn.cache
    while True:
        later = plan.node_bits
        while marked := cache.marked & later:
            node: Any = plan.nodes[marked & -marked]
            cache.marked ^= node.bit
            later = node.later
            if type(node) is StateNode:
                evaluator.refresh(turn, node)
            elif node.stage is None:
                if (score := as_score(node.formula(turn)) if node.formula else _score(turn, node)) != run.score:
                    run.score = score
                    cache.marked |= node.readers
            elif (score := _score(turn, node)) != run.stages[node.stage].score:
                run.stages[node.stage].score = score
                cache.marked |= node.readers
        if turn.reported:
            turn.reported = ()
        if not cache.marked & STAGES:
            break
        # A stage that starts has slack and a score, and makes states due, so it marks them for another pass.
        cache.marked ^= STAGES
        if not stages.advance(turn):
            break
    if cache.marked & RELIABILITY:
        _record_change(turn)


def if_fresh(turn: Turn) -> Turn:
    """The run as it would be if its stale states were still fresh."""
    run = turn.run
    states = {
        name: replace(data, status=data.level or "pending", score=data.level_score) if data.status == "stale" else data
        for name, data in run.states.items()
    }
    run = replace(run, states=states, stages={name: replace(data) for name, data in run.stages.items()})
    fresh = replace(turn, run=run)
    for node in turn.plan.scores:
        (run if node.stage is None else run.stages[node.stage]).score = _score(fresh, node)
    return fresh


def _score(turn: Turn, node: ScoreNode) -> float | None:
    run = turn.run
    status = "started" if node.stage is None else run.stages[node.stage].status
    if status == "skipped":
        return None
    if node.formula and status != "waiting":
        return as_score(node.formula(turn))
    lowest = None
    for name in node.states:
        if (score := run.states[name].score) is not None and (lowest is None or score < lowest):
            lowest = score
    for name in node.stages:
        if (score := run.stages[name].score) is not None and (lowest is None or score < lowest):
            lowest = score
    return lowest


def _record_change(turn: Turn) -> None:
    run, scope, marked = turn.run, turn.plan.scope, turn.cache.marked
    turn.cache.marked = marked & ~RELIABILITY
    shown = run.shown or Shown(stages=dict.fromkeys(run.stages))
    score, stage_scores = run.score, shown.stages
    if marked & CAUSES:
        run.causes = _causes(run, scope)
    if marked & STAGE_SCORES:
        stage_scores = {stage: as_shown(data.score) for stage, data in run.stages.items()}
    run.risk = risk = risk_of(scope, score)
    if score is not None:
        if run.lowest_score is None or score < run.lowest_score:
            run.lowest_score = score
        score = as_shown(score)
    if score != shown.score or risk != shown.risk or run.causes != shown.causes or stage_scores != shown.stages:
        run.shown = Shown(score, risk, run.causes, stage_scores)
        turn.records.append(ReliabilityRecord(score=score, risk=risk, stages=stage_scores, causes=run.causes))


def _causes(run: Run, scope: Scope) -> list[str]:
    causes = [state for state, data in run.states.items() if data.status in UNHEALTHY]
    return [state for state in causes if not is_blocked(run, scope.states[state])] if causes else causes
