"""Codex's rollout files, whose lines wrap Responses items, and the output of `codex exec --json`."""

from keystate.calls import Result, read_result, read_usage
from keystate.collector.transcripts.formats import messages, responses
from keystate.collector.transcripts.shapes import Data, field, inner, text
from keystate.collector.transcripts.timeline import Timeline

_LINES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")


def session_of(line: Data) -> str:
    if line.get("type") == "session_meta":
        return text(inner(line, "payload"), "id")
    return text(line, "thread_id") if line.get("type") == "thread.started" else ""


def is_bare_line(line: Data) -> bool:
    """The first rollouts have bare items, between lines that have no type."""
    return "record_type" in line or {"id", "timestamp", "instructions"} <= line.keys()


def read(line: Data, timeline: Timeline) -> bool:
    kind, payload = text(line, "type"), inner(line, "payload")
    if kind.startswith(("thread.", "turn.", "item.")):
        _exec_event(line, timeline)
    elif kind not in _LINES or "payload" not in line:
        return is_bare_line(line)
    elif kind == "response_item":
        if not (responses.read(payload, timeline) or messages.read(payload, timeline)):
            messages.skip_calls_in(payload, timeline)
    elif kind == "event_msg":  # The other events repeat the items, for display.
        if payload.get("type") == "token_count":
            _token_count(inner(payload, "info") or payload, timeline)
    else:
        timeline.memory |= {name: text(payload, name) for name in ("model", "model_provider") if name in payload}
    return True


def _token_count(info: Data, timeline: Timeline) -> None:
    """Codex repeats the event whenever its rate limits change. Only a new running total means a new call."""
    total, before = read_usage(info.get("total_token_usage")), timeline.memory.get("total", {})
    if total and total == before:
        return
    timeline.memory["total"] = total or before
    added = {name: max(count - before.get(name, 0), 0) for name, count in total.items()}
    usage = read_usage(info.get("last_token_usage")) or added or read_usage(info)
    if any(usage.values()):
        timeline.model(model=timeline.memory.get("model"), provider=timeline.memory.get("model_provider"), **usage)


def _exec_event(event: Data, timeline: Timeline) -> None:
    item = inner(event, "item")
    kind, failed = text(item, "type", "item_type"), item.get("status") == "failed"
    if usage := read_usage(event.get("usage")):
        timeline.models([], 1, usage, None, "")
    if kind == "command_execution":
        output = {"output": item.get("aggregated_output"), "metadata": {"exit_code": item.get("exit_code") or 0}}
    elif kind in ("mcp_tool_call", "web_search", "file_change", "collab_tool_call"):
        output = field(item, "error", "result")
    else:
        return
    result = Result() if event["type"] != "item.completed" or not (output or failed) else read_result(output, failed)
    # Items are numbered afresh in each turn.
    key = timeline.memory.setdefault(("item", text(item, "id")), object())
    if event["type"] == "item.completed":
        del timeline.memory["item", text(item, "id")]
    arguments = field(item, "command", "arguments", "query", "changes", "prompt")
    timeline.step(
        text(item, "tool") or kind, arguments, Result.denied() if item.get("status") == "declined" else result, key
    )
