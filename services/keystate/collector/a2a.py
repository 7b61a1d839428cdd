"""The task status updates of the A2A protocol, in the wire forms of v0.3 and v1.0 → events."""

from typing import Any, NamedTuple

from keystate.collector.errors import Unreadable, shown
from keystate.collector.events.body import split_body
from keystate.collector.events.fields import Fields
from keystate.collector.events.translation import Json, Translation, cut, decode_foreign, given, identity
from keystate.collector.events.values import encode_json
from keystate.messages.limits import Limits

UNDER_WAY = ("submitted", "working", "input-required", "auth-required")
FINAL: dict[str, Json | None] = {
    "completed": None,
    "failed": {"kind": "tool_error"},
    "rejected": {"kind": "refusal"},
    "canceled": {"kind": "tool_error", "retryable": False},
}
"""The error of the step that each last state of a task becomes."""
TASK_STATES = (*UNDER_WAY, *FINAL, "unknown")

_SPELLINGS = {"cancelled": "canceled", "unspecified": "unknown"}
_WRAPPERS = ("task", "statusUpdate", "status_update")
_WITHOUT_STATUS = ("message", "msg", "artifactUpdate", "artifact_update")
_STREAM_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_LONGEST_MESSAGE = 2000
_WHAT = "Send a whole Task or TaskStatusUpdateEvent: bare, as a push notification, or as a JSON-RPC result"


class Address(NamedTuple):
    """Where a task's events go. The task's `metadata` can fill in each as `keystate.NAME`."""

    scope: Any = None
    run: Any = None
    """A run that the task is one part of. Without it the task is the run."""
    state: Any = None
    """A state to report the task's state as."""
    agent: Any = None


def translate_updates(body: bytes, address: Address, limits: Limits) -> tuple[int, list[Translation]]:
    """How many updates the body has, and their events. Raises `Unreadable` only for the body as a whole."""
    parts, translations = split_body(_without_framing(body), limits), []
    for place, part in enumerate(parts):
        try:
            tasks = _tasks(decode_foreign(part, limits), limits)
        except Unreadable as error:
            translations.append(Translation(place, given(scope=address.scope, run=address.run), str(error), part))
            continue
        for task in tasks:
            original = part if len(tasks) == 1 else encode_json(task)
            try:
                translations += [Translation(place, event, None, original) for event in _events(task, address, limits)]
            except Unreadable as error:
                names = given(scope=address.scope, run=address.run)
                translations.append(Translation(place, names, str(error), original))
    return len(parts), translations


def _without_framing(body: bytes) -> bytes:
    """A stream's server-sent events, as JSON Lines. Any other body stays as it is."""
    if not body.lstrip().startswith(_STREAM_FIELDS):
        return body
    data = (line[5:] if line.startswith(b"data:") else b"" if line else b"\n" for line in body.lstrip().splitlines())
    return b"".join(data)


def _tasks(update: Any, limits: Limits) -> list[Json]:
    """Unwraps the tasks or status updates. The messages and artifacts of a stream have none."""
    if isinstance(update, dict) and "jsonrpc" in update:
        if update.get("result") is None:
            raise Unreadable(f"this JSON-RPC {'error' if 'error' in update else 'request'} tells of no task. {_WHAT}")
        update = update["result"]
    if not isinstance(update, dict):
        raise Unreadable(f"the update is {shown(update)}, not a JSON object. {_WHAT}")
    for wrapper in _WRAPPERS:
        if (inner := Fields(update, limits).object(wrapper)) is not None:
            return [inner]
    if isinstance(tasks := update.get("tasks"), list):
        if not all(isinstance(task, dict) and "status" in task for task in tasks):
            raise Unreadable(f"'tasks' holds something that is not a task with a 'status'. {_WHAT}")
        return tasks
    if "status" not in update and (
        update.get("kind") in ("message", "artifact-update")
        or any(isinstance(update.get(name), dict) for name in _WITHOUT_STATUS)
    ):
        return []
    return [update]


def _events(task: Json, address: Address, limits: Limits) -> list[Json]:
    fields = Fields(task, limits)
    if "state" in task and "status" not in task:
        raise Unreadable(f"this is only the status of a task, and does not say of which. {_WHAT}")
    if not isinstance(task.get("status"), dict):
        fields.refuse("status", _WHAT)
    task_id = fields.optional_name("taskId") or fields.optional_name("task_id") or fields.name("id", "the task's id")
    status = Fields(task["status"], limits, "status.")
    task_state, time = _task_state(status), status.time("timestamp")
    metadata = fields.object("metadata") or {}
    # The URL wins: it is the word of whoever asked for the updates, and the metadata that of the agent being judged.
    address = Address(*(getattr(address, name) or metadata.get(f"keystate.{name}") for name in Address._fields))
    if address.scope is None:
        raise Unreadable("the update names no scope. Add ?scope=NAME to the URL, or 'keystate.scope' to its metadata")

    events: list[Json] = []
    when = given(time=status.data.get("timestamp"))
    if address.run is None and task_state in UNDER_WAY:
        context = fields.optional_name("contextId") or fields.optional_name("context_id")
        events.append({"type": "start", "labels": given(a2a_context=context)} | when)
    if address.state is not None:
        # Dated by its arrival. The SDKs stamp only some updates of a task, and one without a stamp would count as
        # newer than those that follow it, which would be ignored.
        events.append({"type": "state", "state": address.state, "value": task_state})
    if task_state in FINAL:
        error = FINAL[task_state]
        error = error and error | {"message": _said(status.data.get("message")) or f"the task's state is {task_state}"}
        events.append(given(type="step", name="a2a_task", error=error) | when)
        if address.run is None:
            events.append({"type": "end", "outcome": "failure" if error else "success"} | when)

    common = given(scope=address.scope, run=task_id if address.run is None else address.run, agent=address.agent)
    # A task ends once, but it may be `working` many times, and only a timestamp tells that from a repeat.
    moment = "last" if task_state in FINAL else time and str(time)
    return [
        common | event | given(id=identity("a2a", task_id, task_state, moment, event["type"]) if moment else None)
        for event in events
    ]


def _task_state(status: Fields) -> str:
    written = status.data.get("state")
    name = written.lower().removeprefix("task_state_").replace("_", "-") if isinstance(written, str) else ""
    name = _SPELLINGS.get(name, name)
    if name not in TASK_STATES:
        status.refuse("state", f"Write one of: {', '.join(TASK_STATES)}; or as in v1.0, TASK_STATE_WORKING")
    return name


def _said(message: Any) -> str:
    parts = message.get("parts") or message.get("content") if isinstance(message, dict) else None
    texts = [part.get("text") for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []
    return cut(" ".join(text for text in texts if isinstance(text, str)), _LONGEST_MESSAGE)
