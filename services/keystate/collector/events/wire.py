"""The fields of each type of event, as senders write them."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from msgspec import UNSET

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import Fields
from keystate.collector.events.values import storable
from keystate.messages import events
from keystate.messages.events import LARGEST_COST, Event, StepError
from keystate.messages.times import parse_duration, parse_time

ALIASES = {"state_id": "state", "run_id": "run", "timestamp": "time", "producer": "agent"}
"""Other names of a field. Where both are given, its own name wins."""

EARLIEST_DUE = 10**9
"""A `due` below this is a number of seconds. As an epoch time it would be before September 2001."""

Common = dict[str, Any]


def _state(fields: Fields, common: Common) -> Event:
    state = fields.name("state", "the id of the state that is reported, or a 'type' for another kind of event")
    if "value" not in fields.data:
        fields.refuse("value", "Give the state's value, which may be any JSON")
    return events.StateEvent(
        **common,
        state=state,
        value=storable(fields.data["value"], "value", fields.limits),
        confidence=fields.number("confidence", 1, "Write a number from 0 to 1"),
    )


def _start(fields: Fields, common: Common) -> Event:
    return events.StartEvent(**common, invariants=fields.kept_object("invariants"), labels=fields.kept_object("labels"))


def _end(fields: Fields, common: Common) -> Event:
    return events.EndEvent(**common, outcome=fields.choice("outcome", ("success", "failure")))


def _stage(fields: Fields, common: Common) -> Event:
    return events.StageEvent(
        **common,
        stage=fields.name("stage", "the id of the stage"),
        status=fields.choice("status", ("started", "done", "skipped")),
    )


def _ack(fields: Fields, common: Common) -> Event:
    action, policy = fields.optional_name("action"), fields.optional_name("policy")
    if action is None and policy is None:
        fields.refuse("action", "Give the id of the action that is answered, or its 'policy'")
    status = fields.choice("status", ("done", "failed"))
    return events.AckEvent(**common, status=status, action=action, policy=policy, note=fields.text("note"))


def _control(fields: Fields, common: Common) -> Event:
    command = fields.choice("command", get_args(events.Command))
    return events.ControlEvent(**common, command=command, note=fields.text("note"))


def _step(fields: Fields, common: Common) -> Event:
    return events.StepEvent(
        **common,
        name=fields.name("name", "the name of the tool that was called"),
        input=fields.data.get("input", UNSET),
        output=fields.data.get("output", UNSET),
        caller=fields.optional_name("caller"),
        version=fields.optional_name("version"),
        cost=fields.number("cost", LARGEST_COST, "Write a number from 0 to 1e15"),
        error=_error(fields),
        duration=fields.duration("duration"),
    )


def _model(fields: Fields, common: Common) -> Event:
    return events.ModelEvent(
        **common,
        model=fields.optional_name("model"),
        provider=fields.optional_name("provider"),
        input_tokens=fields.count("input_tokens"),
        cached_tokens=fields.count("cached_tokens"),
        output_tokens=fields.count("output_tokens"),
        duration=fields.duration("duration"),
        finish_reason=fields.optional_name("finish_reason"),
        output=fields.data.get("output", UNSET),
        cost=fields.number("cost", LARGEST_COST, "Write a number from 0 to 1e15"),
        error=_error(fields),
    )


def _error(step: Fields) -> StepError | None:
    given = step.data.get("error")
    if given is None or given is False or given == "":
        return None
    if given is True or isinstance(given, str):
        return StepError(message=None if given is True else given)
    if not isinstance(given, dict):
        step.refuse("error", 'Write the message as text, or an object such as {"kind": "timeout", "message": "…"}')
    fields = Fields(given, step.limits, "error.")
    return StepError(
        kind=fields.choice("kind", get_args(events.ErrorKind), "tool_error"),
        message=fields.text("message"),
        retryable=fields.flag("retryable"),
        retry_after=fields.duration("retry_after"),
    )


def _commitment(fields: Fields, common: Common) -> Event:
    commitment = fields.name("commitment", "the id of the commitment")
    status = fields.choice("status", ("promised", "fulfilled", "partial"))
    due, due_in = _due(fields) if status == "promised" or fields.data.get("due") is not None else (None, None)
    return events.CommitmentEvent(
        **common, commitment=commitment, status=status, to=fields.optional_name("to"), due=due, due_in=due_in
    )


def _due(fields: Fields) -> tuple[int | None, int | None]:
    given = fields.data.get("due")
    try:
        length = parse_duration(given)
        if length < EARLIEST_DUE * 1000 or str(given).strip()[-1].isalpha():
            return None, length
    except (ValueError, OverflowError):
        pass
    try:
        return parse_time(given), None
    except (ValueError, OverflowError):
        fields.refuse("due", "A promise needs a time such as 2026-03-01T10:04:00Z, or a duration such as 10m")


def _handoff(fields: Fields, common: Common) -> Event:
    return events.HandoffEvent(
        **common,
        edge=fields.name("edge", "the id of the edge that the work passes along"),
        payload=fields.data.get("payload"),
        context=fields.object("context"),
        invariants=fields.kept_object("invariants"),
        contract_version=fields.count("contract_version"),
    )


def _effect(fields: Fields, common: Common) -> Event:
    return events.EffectEvent(
        **common,
        effect=fields.name("effect", "the id of this one effect, such as an order number"),
        status=fields.choice("status", get_args(events.EffectClaim)),
        name=fields.optional_name("name"),
        intent=fields.data.get("intent", UNSET),
        receipt=fields.data.get("receipt"),
        evidence=fields.data.get("evidence"),
        recommendation=fields.data.get("recommendation"),
        note=fields.text("note"),
        send=fields.count("send"),
    )


def _approval(fields: Fields, common: Common) -> Event:
    return events.ApprovalEvent(
        **common,
        effect=fields.name("effect", "the id of the effect that is decided"),
        decision=fields.choice("decision", ("approve", "reject")),
        intent_hash=fields.text("intent_hash"),
        evidence_hash=fields.text("evidence_hash"),
        note=fields.text("note"),
    )


def _verdict(fields: Fields, common: Common) -> Event:
    judge = fields.choice("judge", ("machine", "human"))
    passed = fields.flag("passed")
    if passed is None:
        fields.refuse("passed", "Write true or false")
    return events.VerdictEvent(**common, judge=judge, passed=passed, note=fields.text("note"))


READERS: Mapping[str, Callable[[Fields, Common], Event]] = {
    "state": _state,
    "start": _start,
    "end": _end,
    "stage": _stage,
    "ack": _ack,
    "control": _control,
    "step": _step,
    "model": _model,
    "commitment": _commitment,
    "handoff": _handoff,
    "effect": _effect,
    "approval": _approval,
    "verdict": _verdict,
}


def as_object(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise Unreadable('an event must be a JSON object, like {"scope": "s", "run": "r", "state": "x", "value": 1}')
    return data


def read_event(fields: Fields) -> Event:
    """Takes the fields that any sender may set. It moves aliases to their own names, in place."""
    data = fields.data
    for alias, field in ALIASES.items():
        if alias in data and data.get(field) is None:
            data[field] = data[alias]
    reader = READERS[fields.choice("type", READERS, "state")]
    common = {
        "scope": fields.name("scope", "the name of the scope whose rules judge this run"),
        "run": fields.name("run", "the id of the run that the event is about"),
        "time": fields.time("time"),
        "id": fields.optional_name("id"),
        "agent": fields.optional_name("agent"),
    }
    return reader(fields, common)
