"""Counts steps, and keeps what rules, retries and takeovers need to know of them."""

from typing import Any

from msgspec import UNSET

from keystate.engine.calls import loops, prediction
from keystate.engine.policies import breakers
from keystate.engine.run import AgentData, RecentCall, Run, forget_oldest
from keystate.engine.storage.ledger import short_hash
from keystate.engine.turn import Turn
from keystate.engine.values import is_empty, shortened, signature
from keystate.messages.chain import sorted_json
from keystate.messages.events import ModelEvent, StepError, StepEvent
from keystate.messages.records import Spend
from keystate.messages.times import SECOND

RECENT_CALLS = 5
_FINAL_ERRORS = ("refusal", "policy_block")
_MOST_CALLERS = 20
_MOST_TOOLS = 100
_HIGHEST_COST = 1e300
_LONGEST_EXCERPT = 200


def count(turn: Turn, event: StepEvent) -> None:
    run, plan, error = turn.run, turn.plan, event.error
    repeated = _is_repeat(turn, event)
    empty = error is None and is_empty(event.output) and event.name not in plan.scope.may_be_empty
    run.steps += 1
    run.errors += error is not None
    run.repeats += repeated
    if empty:
        run.empties += 1
        run.empties_by_tool = {**(by_tool := run.empties_by_tool or {}), event.name: by_tool.get(event.name, 0) + 1}
        forget_oldest(run.empties_by_tool, _MOST_TOOLS)
    if event.cost:
        add_cost(run, event.cost)

    agent = run.agent(event.agent)
    note_caller(agent, event.caller)
    given = _excerpt(event.input)
    failure = _failed_sibling(run, event, given) if event.group is not None and error is None else None
    if failure is None or failure["agent"] != event.agent:
        agent.erred, agent.retryable, agent.retry_age = error is not None, True, None
    run.step = {
        "name": event.name,
        "agent": event.agent,
        "error": None if error is None else _note_error(turn, agent, error),
        "failed": error is not None,
        "repeated": repeated,
        "empty": empty,
        "input": given,
    }
    if event.duration is not None:
        run.step["duration"] = event.duration / SECOND
    if event.cost is not None:
        run.step["cost"] = event.cost
    if plan.reads_output and event.output is not UNSET:
        run.step["output"] = event.output
    if failure is not None:
        run.step = failure
    elif error is not None and event.group is not None:
        run.step["group"] = event.group
    if plan.scope.breakers:
        breakers.note_call(turn, "step", event.name, event)
    if plan.takes_snapshots:
        remember(run, RecentCall("step", event.name, given), event, turn.now)
    if plan.detects_loops:
        loops.note_step(turn, event)
    if plan.scope.predictor is not None:
        prediction.note_step(turn, event, plan.scope.predictor)


def _note_error(turn: Turn, agent: AgentData, error: StepError) -> dict[str, Any]:
    """Gives the error as rules read it."""
    agent.retryable = error.kind not in _FINAL_ERRORS if error.retryable is None else error.retryable
    if error.retry_after:
        agent.retry_age = turn.run.age(turn.now) + error.retry_after
    return {
        "kind": error.kind,
        "message": error.message and shortened(error.message, 1000),
        "retryable": agent.retryable,
        "retry_after": None if error.retry_after is None else error.retry_after / SECOND,
    }


def _failed_sibling(run: Run, event: StepEvent, given: str | None) -> dict[str, Any] | None:
    """The latest step, if it failed in parallel with this one, which is not the same call tried again."""
    step = run.step
    if step is None or step.get("group") != event.group:
        return None
    return None if (step["agent"], step["name"], step["input"]) == (event.agent, event.name, given) else step


def add_cost(run: Run, cost: float) -> None:
    # Three steps at 0.1 must not exceed a ceiling of 0.3.
    run.cost = min(round(run.cost + cost, 12), _HIGHEST_COST)


def add_spend(run: Run, spend: Spend) -> None:
    add_cost(run, spend.cost)
    for name in Spend.__struct_fields__:
        if name != "cost":
            setattr(run, name, getattr(run, name) + getattr(spend, name))


def remember(run: Run, call: RecentCall, event: StepEvent | ModelEvent, now: int, tokens: int | None = None) -> None:
    call.time, call.agent, call.output = (
        now if event.time is None else min(event.time, now),
        event.agent,
        _excerpt(event.output),
    )
    call.duration, call.cost, call.tokens = event.duration, event.cost, tokens
    if error := event.error:
        call.error = start_of(f"{error.kind}: {error.message}" if error.message else error.kind)
    run.calls = (*run.calls[1 - RECENT_CALLS :], call)


def note_caller(agent: AgentData, caller: str | None) -> None:
    if caller and caller not in agent.callers and len(agent.callers) < _MOST_CALLERS:
        agent.callers.append(caller)


def start_of(text: str) -> str:
    return shortened(text, _LONGEST_EXCERPT)


def _excerpt(value: Any) -> str | None:
    return None if value is UNSET else start_of(sorted_json(value).decode())


def _is_repeat(turn: Turn, event: StepEvent) -> bool:
    if event.input is UNSET:
        return False
    inputs, digest = turn.open_ledger().inputs, short_hash(signature([event.agent, event.name, event.input]))
    if digest in inputs:
        return True
    turn.touched += inputs.add(digest)
    return False
