"""Counts steps, and keeps what retries need to know of their errors."""

from msgspec import UNSET

from keystate.engine.run import AgentData
from keystate.engine.storage.ledger import short_hash
from keystate.engine.turn import Turn, shortened
from keystate.engine.values import is_empty, signature
from keystate.messages.events import StepEvent
from keystate.messages.times import SECOND

_FINAL_ERRORS = ("refusal", "policy_block")
_MOST_CALLERS = 20
_HIGHEST_COST = 1e300


def count(turn: Turn, event: StepEvent) -> None:
    run, error = turn.run, event.error
    repeated = _is_repeat(turn, event)
    empty = error is None and is_empty(event.output) and event.name not in turn.plan.scope.may_be_empty
    run.steps += 1
    run.errors += error is not None
    run.repeats += repeated
    run.empties += empty
    if event.cost:
        # Three steps at 0.1 must not exceed a ceiling of 0.3.
        run.cost = min(round(run.cost + event.cost, 12), _HIGHEST_COST)

    agent = run.agent(event.agent)
    note_caller(agent, event.caller)
    agent.erred, agent.retryable, agent.retry_age = error is not None, True, None
    described = None
    if error is not None:
        agent.retryable = error.kind not in _FINAL_ERRORS if error.retryable is None else error.retryable
        if error.retry_after:
            agent.retry_age = run.age(turn.now) + error.retry_after
        described = {
            "kind": error.kind,
            "message": error.message and shortened(error.message, 1000),
            "retryable": agent.retryable,
            "retry_after": None if error.retry_after is None else error.retry_after / SECOND,
        }
    run.step = {
        "name": event.name,
        "agent": event.agent,
        "error": described,
        "failed": error is not None,
        "repeated": repeated,
        "empty": empty,
    }


def note_caller(agent: AgentData, caller: str | None) -> None:
    if caller and caller not in agent.callers and len(agent.callers) < _MOST_CALLERS:
        agent.callers.append(caller)


def _is_repeat(turn: Turn, event: StepEvent) -> bool:
    if event.input is UNSET:
        return False
    inputs, digest = turn.open_ledger().inputs, short_hash(signature([event.agent, event.name, event.input]))
    if digest in inputs:
        return True
    turn.touched += inputs.add(digest)
    return False
