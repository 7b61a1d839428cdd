"""The short way for the commonest event: a report that moves nothing but a streak and a TTL.

It only takes what it is sure of, and changes nothing otherwise. A test holds it to the long way's records.
"""

from keystate.engine import levels
from keystate.engine.evaluator import reporter
from keystate.engine.ledger import Ledger, short_hash
from keystate.engine.run import Reading, StateData
from keystate.messages.events import StateEvent
from keystate.rules.model import State

_SMALL = (float, int, bool)


def absorb(spec: State, data: StateData, ledger: Ledger | None, event: StateEvent, time: int, ids: list[str]) -> bool:
    """`spec` is one of its plan's steady states. `ids` is told which parts of the ledger changed."""
    value, confidence = event.value, event.confidence
    if (
        data.status != data.level
        or (event.agent != data.agent and reporter(spec, event) != data.agent)
        or time < (data.observed_at or 0)
        or type(value) not in _SMALL
        or (spec.producers and event.agent is not None and event.agent not in spec.producers)
        or (spec.schema and spec.schema.objections(value))
    ):
        return False
    level = levels.level_of(spec, data, None, value, confidence)
    if level != data.level:
        streak = levels.contrary_streak(spec, data)
        needed = spec.worsen if data.level == "healthy" else min(spec.worsen, spec.recover)
        if (streak[0] if streak else 0) + 1 >= needed:
            return False
    if event.id is not None:
        if ledger is None or (digest := short_hash(event.id.encode())) in ledger.ids:
            return False
        ledger.ids.add(digest, ids)
    levels.note(data, Reading(level, value, confidence))
    data.observed_at = data.reported_at = time
    return True
