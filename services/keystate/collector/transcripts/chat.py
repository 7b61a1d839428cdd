"""One transcript → the events of a run: a start, its tool calls and model calls, and an end."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from keystate.calls import read_input
from keystate.collector.errors import Unreadable, shown
from keystate.collector.transcripts.formats import NAMES, codex, read_message, swe_agent
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text
from keystate.collector.transcripts.timeline import Timeline
from keystate.messages.times import SECOND, format_time, parse_time

MESSAGES = ("messages", "traj", "trajectory", "conversation")
RUN_IDS = ("run", "run_id", "id", "conversation_id", "session_id", "thread_id")
OUTCOMES = ("outcome", "success", "passed", "reward")
TIMES = ("time", "timestamp", "created_at", "created")

_OTHER_LISTS = ("contents", "history", "chat_history", "input", "items", "events", "steps")
_WRAPPERS = ("request", "body", "values", "channel_values", "state", "llm_context")
_MESSAGE_KEYS = (
    "role",
    "type",
    "parts",
    "choices",
    "candidates",
    "author",
    "models_usage",
    "stopReason",
    "finishReason",
)
_OUTCOME_WORDS = dict.fromkeys(("success", "succeeded", "pass", "passed", "true"), "success")
_OUTCOME_WORDS |= dict.fromkeys(("failure", "fail", "failed", "false"), "failure")
_LONGEST_LABEL = 200


@dataclass(frozen=True, slots=True)
class ChatOptions:
    scope: str
    agent: str = "assistant"
    outcome_field: str | None = None
    """Where a transcript says how it went, if not under one of the usual names. Dots reach into objects."""
    default_outcome: str | None = None


class ChatEvents(NamedTuple):
    events: list[Data]
    """In the form that senders write."""
    last_time: int
    unread: Counter[str]
    """The calls that could not be read, by what they were."""


def run_id(transcript: Data) -> str | None:
    for name in RUN_IDS:
        if isinstance(given := transcript.get(name), str | int) and given != "":
            return str(given)
    if isinstance(task := transcript.get("task_id"), str | int):
        return f"task{task}" + (f"-trial{transcript['trial']}" if "trial" in transcript else "")
    return None


def chat_events(transcript: Data, run: str, clock: int, options: ChatOptions) -> ChatEvents:
    """A transcript without times starts at `clock`, and each of its messages takes a second."""
    messages = _messages(transcript)
    times = [_time(message) for message in messages]
    start = next((time for time in (_time(transcript), *times) if time is not None), clock)
    timeline = _read(transcript, messages, times, Timeline(options.agent, start))

    def event(kind: str, event_id: str, at: int, fields: Data) -> Data:
        return {"scope": options.scope, "run": run, "time": format_time(at), "type": kind, "id": event_id, **fields}

    labels = _labels(transcript, options)
    events = [event("start", "start", start, {"labels": labels} if labels else {})]
    numbers: Counter[str] = Counter()
    for call in sorted(timeline.calls, key=lambda call: call.time):
        numbers[call.type] += 1
        events.append(event(call.type, f"{call.type}-{numbers[call.type]}", max(call.time, start), call.fields))
    if outcome := _outcome(transcript, options):
        events.append(event("end", "end", timeline.time, {"outcome": outcome}))
    return ChatEvents(events, timeline.time, timeline.unread)


def is_message(data: Any) -> bool:
    if not isinstance(data, dict) or any(name in data for name in MESSAGES):
        return False
    if "role" not in data and (inner(data, "llm_context") or ("type" not in data and _list_in(data) is not None)):
        return False
    is_item = data.get("object") == "response" or swe_agent.is_step(data) or codex.is_bare_line(data)
    return is_item or any(name in data for name in _MESSAGE_KEYS)


def _read(transcript: Data, messages: list[Data], times: list[int | None], timeline: Timeline) -> Timeline:
    agent, has_times, known = timeline.agent, any(time is not None for time in times), False
    swe_agent.begin(transcript, timeline)
    for message, own in zip(messages, times, strict=True):
        if own is not None:
            timeline.time = max(timeline.time, own)
        elif "role" in message or not has_times:  # A log's bookkeeping takes no time.
            timeline.time += SECOND
        timeline.agent, timeline.own_time, timeline.turn = agent, own, timeline.turn + 1
        known |= read_message(message, timeline)
    timeline.agent = agent
    swe_agent.end(transcript, timeline)
    if messages and not known:
        fields = shown(", ".join(messages[0]))
        raise Unreadable(f"its format is unknown: the first message has the fields {fields}. keystate reads {NAMES}")
    model = text(transcript, "model", "model_id")[:_LONGEST_LABEL]
    for call in timeline.calls:
        if model and call.type == "model":
            call.fields.setdefault("model", model)
    return timeline


def _messages(transcript: Data) -> list[Data]:
    """A logged request is followed by its response."""
    messages, response = _list_in(transcript), inner(transcript, "response")
    if not any(name in transcript for name in MESSAGES) and objects(transcript.get("output")):
        messages, response = messages or [], {"output": transcript["output"], "usage": transcript.get("usage")}
        if any("role" in item and "type" not in item for item in objects(transcript["output"])):
            messages, response = [*messages, *transcript["output"]], {}
    if messages is None:
        raise Unreadable(
            f"the transcript has no list of messages. Put them under 'messages'. The formats that are read are {NAMES}"
        )
    for number, message in enumerate(messages, 1):
        if not is_message(message) and not (isinstance(message, dict) and swe_agent.is_step(message)):
            raise Unreadable(
                f"""message {number} has no 'role'. Write it like {{"role": "user", "content": "Hi"}}, """
                f"or in one of the formats that are read: {NAMES}"
            )
    if objects(response.get("output")):
        response = {**response, "object": "response"}
    return [*messages, response] if is_message(response) else messages


def _list_in(transcript: Data) -> list[Any] | None:
    places = (transcript, *(inner(transcript, name) for name in _WRAPPERS))
    lists = (field(place, name) for place in places for name in (*MESSAGES, *_OTHER_LISTS))
    return next((found for found in lists if isinstance(found, list)), None)


def _time(data: Data) -> int | None:
    for name in TIMES:
        if data.get(name) not in (None, ""):
            try:
                return parse_time(data[name])
            except (ValueError, OverflowError) as error:
                raise Unreadable(f"'{name}': {error}") from None
    with suppress(ValueError, OverflowError):
        if given := field(data, "created_at", "create_time"):
            return parse_time(given)
    return None


def _labels(transcript: Data, options: ChatOptions) -> Data:
    """The outcome is left out, or every analysis would find that it predicts the outcome."""
    metadata = transcript.get("metadata")
    fields = {**(metadata if isinstance(metadata, dict) else {}), **transcript}
    hidden = {*RUN_IDS, *OUTCOMES, *TIMES, (options.outcome_field or "").rpartition(".")[2]}
    return {
        name: value
        for name, value in fields.items()
        if name not in hidden and isinstance(value, str | int | float) and len(str(value)) <= _LONGEST_LABEL
    }


def _outcome(transcript: Data, options: ChatOptions) -> str | None:
    for name in (options.outcome_field,) if options.outcome_field else OUTCOMES:
        given: Any = transcript
        for key in name.split("."):
            given = given.get(key) if isinstance(given, Mapping) else None
        if isinstance(given, str):
            given = read_input(given)
        if isinstance(given, int | float):
            return "success" if given >= 1 else "failure"
        if isinstance(given, str) and given.strip().lower() in _OUTCOME_WORDS:
            return _OUTCOME_WORDS[given.strip().lower()]
        if given is not None:
            raise Unreadable(
                f"'{name}' is {shown(given)}, which is no outcome. Write success or failure, true or false, "
                "or a number (1 and above is success), or name another field with --outcome-field"
            )
    return options.default_outcome
