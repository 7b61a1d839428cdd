"""One OpenAI-style chat transcript → the events of a run: a start, a step for each tool call, and an end."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from keystate.collector.errors import Unreadable, shown
from keystate.collector.events.values import decode_json, encode_json
from keystate.messages.limits import DEFAULT_LIMITS, KIB
from keystate.messages.times import SECOND, format_time, parse_time

MESSAGES = ("messages", "traj", "trajectory", "conversation")
RUN_IDS = ("run", "run_id", "id", "conversation_id", "session_id", "thread_id")
OUTCOMES = ("outcome", "success", "passed", "reward")
TIMES = ("time", "timestamp", "created_at", "created")

_ERROR = re.compile(r"\s*(?:error\b|traceback \(most|\w*(?:error|exception):)", re.IGNORECASE)
_OUTCOME_WORDS = dict.fromkeys(("success", "succeeded", "pass", "passed", "true"), "success")
_OUTCOME_WORDS |= dict.fromkeys(("failure", "fail", "failed", "false"), "failure")
_LARGEST_PART = 128 * KIB
_LONGEST_LABEL = 200

Data = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ChatOptions:
    scope: str
    agent: str = "assistant"
    outcome_field: str | None = None
    """Where a transcript says how it went, if not under one of the usual names. Dots reach into objects."""
    default_outcome: str | None = None


@dataclass(slots=True)
class _Call:
    id: Any
    step: Data
    time: int


@dataclass(slots=True)
class _Chat:
    """The steps so far, in the order of their calls, and the calls that still wait for a result."""

    calls: list[_Call] = field(default_factory=list)
    waiting: list[_Call] = field(default_factory=list)

    def read(self, message: Data, time: int) -> None:
        if message.get("role") in ("tool", "function") or message.get("type") == "function_call_output":
            self._answer(message, time)
        for call_id, name, arguments in _calls(message):
            step = {"name": name} | ({} if arguments is None else {"input": _bounded(_parsed(arguments))})
            self.calls.append(_Call(call_id, step, time))
            self.waiting.append(self.calls[-1])
        if refusal := message.get("refusal"):
            error = {"kind": "refusal", "message": str(refusal)[:KIB]}
            self.calls.append(_Call(None, {"name": "reply", "error": error}, time))

    def _answer(self, message: Data, time: int) -> None:
        """Models reuse call ids, so a result belongs to the latest turn that has its id, and there to the first."""
        call_id, name = message.get("tool_call_id") or message.get("call_id"), message.get("name")
        fitting = [
            call for call in self.waiting if (call.id == call_id if call_id else name in (None, call.step["name"]))
        ]
        if fitting:
            call = next(call for call in fitting if call.time == fitting[-1].time)
            self.waiting = [other for other in self.waiting if other is not call]
        else:
            call = _Call(call_id, {"name": name or "tool"}, time)
            self.calls.append(call)
        call.time = time
        call.step.update(_result(message))


def run_id(transcript: Data) -> str | None:
    for name in RUN_IDS:
        if isinstance(given := transcript.get(name), str | int) and given != "":
            return str(given)
    if isinstance(task := transcript.get("task_id"), str | int):
        return f"task{task}" + (f"-trial{transcript['trial']}" if "trial" in transcript else "")
    return None


def chat_events(transcript: Data, run: str, clock: int, options: ChatOptions) -> tuple[list[Data], int]:
    """The events, in the form that senders write, and the time of the last.

    A transcript without times starts at `clock`, and each of its messages takes a second.
    """
    messages = _messages(transcript)
    given = (time for each in (transcript, *messages) if (time := _time(each)) is not None)
    start = time = next(given, clock)
    chat = _Chat()
    for message in messages:
        own = _time(message)
        time = time + SECOND if own is None else max(time, own)
        chat.read(message, time)

    def event(kind: str, event_id: str, at: int, fields: Data) -> Data:
        return {"scope": options.scope, "run": run, "time": format_time(at), "type": kind, "id": event_id, **fields}

    labels = _labels(transcript, options)
    events = [event("start", "start", start, {"labels": labels} if labels else {})]
    for number, call in enumerate(sorted(chat.calls, key=lambda call: call.time), 1):
        events.append(event("step", f"step-{number}", call.time, {"agent": options.agent, **call.step}))
    if outcome := _outcome(transcript, options):
        events.append(event("end", "end", time, {"outcome": outcome}))
    return events, time


def _messages(transcript: Data) -> list[Data]:
    messages = next((found for name in MESSAGES if isinstance(found := transcript.get(name), list)), None)
    if messages is None:
        raise Unreadable(f"the transcript has no list of messages. Put them under one of: {', '.join(MESSAGES)}")
    for number, message in enumerate(messages, 1):
        if not is_message(message):
            raise Unreadable(f"""message {number} has no 'role'. Write it like {{"role": "user", "content": "Hi"}}""")
    return messages


def is_message(data: Any) -> bool:
    return isinstance(data, dict) and ("role" in data or "type" in data) and not any(name in data for name in MESSAGES)


def _calls(message: Data) -> Iterator[tuple[Any, Any, Any]]:
    """Chat Completions has `tool_calls`, and once had `function_call`; in Responses a call is an item of its own."""
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise Unreadable(f"'tool_calls' is {shown(calls)}. Write a list of calls")
    parts = content if isinstance(content := message.get("content"), list) else []
    # Read as plain text, such a transcript would pass for a run that took no step.
    if not calls and any(isinstance(part, dict) and part.get("type") == "tool_use" for part in parts):
        raise Unreadable("a message has a 'tool_use' block, which is not OpenAI's form. Give calls as 'tool_calls'")
    if message.get("type") == "function_call":
        calls = [message]
    elif message.get("function_call"):
        calls = [*calls, message["function_call"]]
    for call in calls:
        function = call.get("function", call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or not function.get("name"):
            raise Unreadable('a tool call has no name. Write it like {"function": {"name": "f", "arguments": "{}"}}')
        yield call.get("call_id") or call.get("id"), function["name"], function.get("arguments", function.get("args"))


def _result(message: Data) -> Data:
    content = message.get("content", message.get("output"))
    if isinstance(content, list) and content and all(_is_text_part(part) for part in content):
        content = "".join(part["text"] for part in content)
    output = _parsed(content)
    failed = message.get("is_error") is True or message.get("status") == "error"
    if isinstance(output, dict) and output.get("error"):
        failed, output = True, output["error"]
    if failed or (isinstance(output, str) and _ERROR.match(output)):
        text = output if isinstance(output, str) else encode_json(output).decode()
        return {"error": {"kind": "tool_error", "message": text[: 4 * KIB]}}
    return {"output": _bounded(output)}


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and "type" in part and isinstance(part.get("text"), str)


def _parsed(given: Any) -> Any:
    """Arguments and results are JSON inside a string, and parsing makes their spacing and key order not count."""
    if isinstance(given, str):
        with suppress(Unreadable):
            return decode_json(given.encode(), DEFAULT_LIMITS)
    return given


def _bounded(value: Any) -> Any:
    """A hash still shows a repeat."""
    encoded = encode_json(value)
    return value if len(encoded) <= _LARGEST_PART else {"sha256": sha256(encoded).hexdigest(), "bytes": len(encoded)}


def _time(data: Data) -> int | None:
    for name in TIMES:
        if data.get(name) not in (None, ""):
            try:
                return parse_time(data[name])
            except (ValueError, OverflowError) as error:
                raise Unreadable(f"'{name}': {error}") from None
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
            given = _parsed(given)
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
