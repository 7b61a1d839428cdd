"""Why the predictor puts a run's risk of failure where it does."""

from collections import defaultdict

from msgspec.structs import astuple

from keystate.engine.calls import signals
from keystate.engine.run import Prediction
from keystate.engine.values import shortened
from keystate.rules.predictor import Counters, Predictor

_SIGNALS_NAMED = 3
_COUNTS = {
    "steps": "{n} step{s} so far",
    "errors": "{n} failed step{s}",
    "error_streak": "{n} failed step{s} in a row",
    "repeated_errors": "{n} repeat{s} of an earlier error",
    "empties": "{n} empty result{s}",
    "repeated_calls": "{n} repeated call{s}",
    "nothing_new": "{n} step{s} with nothing new",
    "nothing_new_streak": "{n} step{s} in a row with nothing new",
    "tools": "{n} tool{s} used",
    "tool_streak": "{n} further call{s} of the same tool in a row",
    "model_calls": "{n} model call{s}",
    "model_errors": "{n} failed model call{s}",
}
_PARTS = ("the use of {}", "the input of {}", "the result of {}")


def explain(prediction: Prediction | None, predictor: Predictor | None) -> str | None:
    if prediction is None or prediction.risk is None or predictor is None:
        return None
    risk, threshold = prediction.risk, predictor.threshold
    digits = next((n for n in range(2, 6) if round(risk, n) != round(threshold, n)), 2 if risk == threshold else 6)
    side = "above" if prediction.likely else "not above"
    said = f"The run's risk of failure is {risk:.{digits}f}, {side} the learned threshold of {threshold:.{digits}f}."
    weights = sorted(_weights(prediction, predictor).items(), key=lambda item: -item[1])[:_SIGNALS_NAMED]
    heaviest = [name for name, weight in weights if weight > 0 and weight >= weights[0][1] / 10]
    return f"{said} What weighs most: {', '.join(heaviest)}." if heaviest else said


def _weights(prediction: Prediction, predictor: Predictor) -> dict[str, float]:
    """What each signal adds to the log of the odds."""
    weights: dict[str, float] = defaultdict(float)
    seen = prediction.signals
    terms = zip(Counters.__struct_fields__, astuple(predictor.counters), signals.counters(seen), strict=True)
    for name, weight, value in terms:
        count = getattr(seen, name)
        weights[_COUNTS[name].format(n=count, s="" if count == 1 else "s")] = weight * value
    for age, (tool, *parts) in enumerate(reversed(prediction.recent)):
        for wording, weight in zip(_PARTS, parts, strict=True):
            weights[wording.format(shortened(tool, 80))] += weight * signals.DECAY**age
    return weights
