"""Counts model calls and their tokens."""

from keystate.engine.calls import loops, prediction
from keystate.engine.calls.steps import add_cost, remember, start_of
from keystate.engine.policies import breakers
from keystate.engine.run import RecentCall
from keystate.engine.turn import Turn
from keystate.messages.events import ModelEvent
from keystate.messages.times import SECOND

# What OpenAI, Anthropic, Gemini and the Responses API each call an answer that hit the token limit.
_TRUNCATED = frozenset(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"))


def count(turn: Turn, event: ModelEvent) -> None:
    run, error = turn.run, event.error
    run.model_calls += 1
    run.model_errors += error is not None
    run.input_tokens += event.input_tokens or 0
    run.output_tokens += event.output_tokens or 0
    tokens = (event.input_tokens or 0) + (event.output_tokens or 0)
    if event.cost is not None:
        add_cost(run, event.cost)
    elif tokens or error is None:  # A call that failed before it used any tokens is free.
        run.unpriced += 1
        turn.unpriced = event.model or ""
    seconds = None if event.duration is None else event.duration / SECOND
    run.model = {
        "name": event.model,
        "failed": error is not None,
        "truncated": (event.finish_reason or "").lower() in _TRUNCATED,
        "duration": seconds,
        "message": error and start_of(error.message or error.kind),
    }
    if turn.plan.scope.breakers:
        run.model["agent"] = event.agent
        breakers.note_call(turn, "model", event.model, event)
    if turn.plan.takes_snapshots:
        remember(run, RecentCall("model", event.model, None), event, turn.now, tokens or None)
    if turn.plan.detects_loops:
        loops.note_model_call(turn, event)
    if turn.plan.scope.predictor is not None:
        prediction.note_model_call(run, event)
