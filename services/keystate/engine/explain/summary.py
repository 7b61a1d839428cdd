"""What is said of a run when it ends."""

from keystate.engine.facts import RunFacts
from keystate.engine.policies.actions import state_summaries
from keystate.engine.turn import Turn
from keystate.engine.values import as_shown, shortened
from keystate.messages.records import Hop, Summary
from keystate.messages.times import SECOND, format_time


def why_unverified(turn: Turn) -> str | None:
    """Done is not the agent's own word."""
    run, states = turn.run, turn.plan.scope.states
    doubts = [
        f"{state} is {data.status}"
        for state, data in run.states.items()
        if data.status == "failed"
        or (not states[state].optional and data.status in ("stale", "missing", None if data.added else "pending"))
    ]
    if run.unsettled:
        doubts.append("an effect is unsettled")
    if run.open_challenges:
        doubts.append("a challenge is open")
    if run.phase == "quarantined":
        doubts.append("the run was quarantined")
    return shortened(", ".join(doubts), 1000) or None


def summarise(turn: Turn) -> Summary:
    run, policies = turn.run, turn.plan.scope.policies
    return Summary(
        started=format_time(run.started_at),
        duration=(turn.now - run.started_at) / SECOND,
        **RunFacts(turn).counters(),
        score=as_shown(run.score),
        lowest_score=as_shown(run.lowest_score),
        risk=run.risk,
        mode=run.mode,
        causes=run.causes,
        states=state_summaries(turn),
        stages={stage: data.status for stage, data in run.stages.items()},
        firings={name: data.firings for name, data in run.policies.items() if data.firings and name in policies},
        hops=_hops(turn),
        verdicts=dict(run.verdicts),
        labels=run.labels,
        rules=turn.plan.scope.revision,
        inherited=run.inherited,
        open_challenges=run.open_challenges,
    )


def _hops(turn: Turn) -> dict[str, Hop]:
    run, scope = turn.run, turn.plan.scope
    failed = dict.fromkeys(scope.objective.hops if scope.objective else (), False)
    failed.update({name: agent.erred or agent.refused for name, agent in run.agents.items() if name})
    for state, data in run.states.items():
        if data.status in ("failed", "missing") or (data.unscored and data.unscored.late):
            failed.update(dict.fromkeys(scope.states[state].producers or filter(None, [data.agent]), True))
    absent = _absent(turn, {name for name, has_failed in failed.items() if not has_failed and name not in run.agents})
    return {
        name: Hop(
            failed=has_failed,
            callers=tuple(run.agents[name].callers) if name in run.agents else (),
            absent=name in absent,
        )
        for name, has_failed in failed.items()
    }


def _absent(turn: Turn, names: set[str]) -> set[str]:
    """Those of the names that called no other agent and reported no state."""
    if names:
        for agent in turn.run.agents.values():
            names.difference_update(agent.callers)
        for state, data in turn.run.states.items():
            if data.reading:
                names.difference_update(turn.plan.scope.states[state].producers, data.others or (), [data.agent])
    return names
