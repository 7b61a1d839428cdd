"""The content blocks of Anthropic's Messages API and of Bedrock Converse."""

from keystate.calls import read_result
from keystate.collector.transcripts.shapes import Data, field, inner, text
from keystate.collector.transcripts.timeline import Timeline


def read_part(part: Data, timeline: Timeline, message_id: str) -> bool:
    """The types with a prefix, such as `server_tool_use` and `web_search_tool_result`, are of hosted tools."""
    kind = text(part, "type")
    if kind.endswith("tool_use") or kind == "server_tool_call":
        call_id = text(part, "id")
        key = (message_id, call_id) if message_id and call_id else None
        timeline.call(call_id, text(part, "name"), field(part, "input", "args"), key)
    elif kind.endswith("tool_result"):
        content = field(part, "content", "output")
        failed = field(part, "is_error") is True or text(inner(part, "content"), "type").endswith("_error")
        result = read_result("" if content is None else content, failed or part.get("status") == "error")
        timeline.answer(text(part, "tool_use_id", "tool_call_id"), result)
    elif use := inner(part, "tool_use"):
        timeline.call(text(use, "tool_use_id"), text(use, "name"), use.get("input"))
    elif given := inner(part, "tool_result"):
        call_id = text(given, "tool_use_id")
        envelope = {"toolUseId": call_id, "content": given.get("content"), "status": given.get("status")}
        timeline.answer(call_id, read_result(envelope))
    else:
        return False
    return True
