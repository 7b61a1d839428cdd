"""The short way for the commonest event: a report that moves nothing but a streak and a TTL.

It only takes what it is sure of, and changes nothing otherwise. A test holds it to the long way's records.
"""

from keystate.engine.run import Reading, Run, StateData
from keystate.engine.states import levels
from keystate.engine.states.evaluator import reporter
from keystate.messages.events import StateEvent
from keystate.rules.model import State

_SMALL = (float, int, bool)


def reading_of(spec: State, data: StateData, event: StateEvent, time: int) -> Reading | None:
    """None unless the report is steady. `spec` is one of its plan's steady states."""
    value, confidence = event.value, event.confidence
    if (
        data.status != data.level
        or data.blocked_until is not None
        or (event.agent != data.agent and reporter(spec, event) != data.agent)
        or time < (data.observed_at or 0)
        or type(value) not in _SMALL
        or (spec.producers and event.agent is not None and event.agent not in spec.producers)
        or (spec.schema and spec.schema.objections(value))
    ):
        return None
    level = levels.level_of(spec, data, None, value, confidence)
    if level != data.level:
        streak = levels.contrary_streak(spec, data)
        needed = spec.worsen if data.level == "healthy" else min(spec.worsen, spec.recover)
        if (streak[0] if streak else 0) + 1 >= needed:
            return None
    return Reading(level, value, confidence)


def take(run: Run, data: StateData, reading: Reading, observed_at: int, heard_at: int) -> None:
    """All that a steady report changes. The journal stores these arguments, and a restore calls this with them."""
    levels.note(data, reading)
    data.observed_at = data.reported_at = observed_at
    run.heard_at = heard_at
