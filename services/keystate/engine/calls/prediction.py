"""`run.failure_risk`: what the scope's predictor makes of a run's steps so far."""

from collections.abc import Sequence
from itertools import repeat
from math import exp
from operator import mul

from msgspec.structs import astuple

from keystate.engine.calls import signals
from keystate.engine.run import Prediction, Run
from keystate.engine.turn import Turn
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.log import PredictionResult
from keystate.rules.predictor import Predictor

_STEPS_EXPLAINED = 5
_ZEROS = repeat(0.0)


def note_step(turn: Turn, event: StepEvent, predictor: Predictor) -> None:
    if prediction := _of(turn.run, turn.run.steps - 1):
        tokens = signals.note_step(prediction.signals, event, turn.plan.scope.may_be_empty)
        parts = score(prediction, predictor, signals.counters(prediction.signals), tokens)
        prediction.recent = (*prediction.recent[1 - _STEPS_EXPLAINED :], (event.name, *parts))


def note_model_call(run: Run, event: ModelEvent) -> None:
    """It counts from the next step on, since the threshold was set on the risks at steps."""
    if prediction := _of(run, run.steps):
        signals.note_model_call(prediction.signals, event)


def score(
    prediction: Prediction, predictor: Predictor, counters: Sequence[float], tokens: signals.Tokens
) -> tuple[float, float, float]:
    """Moves the prediction on by one step. Gives the weights of the step's call, its input and its result."""
    weight = predictor.tokens.get
    call, given, result = [sum(map(weight, part, _ZEROS), 0.0) for part in tokens]
    prediction.token_sum = signals.DECAY * prediction.token_sum + call + given + result
    odds = predictor.bias + sum(map(mul, astuple(predictor.counters), counters)) + prediction.token_sum
    prediction.risk = risk = round(1 / (1 + exp(-odds)), 6) if odds > -50 else 0.0
    prediction.likely = risk > predictor.threshold
    prediction.flagged |= prediction.likely
    return call, given, result


def note_success(turn: Turn) -> None:
    """Has the run counted towards the false-alarm rate, which one partition keeps for the whole scope."""
    scope, prediction = turn.plan.scope, turn.run.prediction
    if prediction is not None and prediction.risk is not None:
        result = PredictionResult(scope=scope.name, run=turn.name, model=scope.predictor_id, flagged=prediction.flagged)
        turn.derived += (result,)


def _of(run: Run, earlier_steps: int) -> Prediction | None:
    """A model that has missed a run's first steps does not score it: half of the evidence could raise a false alarm."""
    if run.prediction is None and not earlier_steps:
        run.prediction = Prediction()
    return run.prediction
