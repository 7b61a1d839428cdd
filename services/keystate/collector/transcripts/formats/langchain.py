"""LangChain's messages, as `messages_to_dict`, `dumpd` or `model_dump` write them."""

from keystate.calls import read_result, read_usage
from keystate.collector.transcripts.formats.messages import function_calls, read_parts
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text, words
from keystate.collector.transcripts.timeline import Timeline

_KINDS = ("ai", "tool", "function", "human", "system", "chat", "remove")


def read(message: Data, timeline: Timeline) -> bool:
    kind, data = text(message, "type"), inner(message, "data") or message
    if "lc" in message and isinstance(path := message.get("id"), list) and path:
        kind, data = str(path[-1]), inner(message, "kwargs")
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if kind not in _KINDS or "role" in message or not data.keys() & {"content", "tool_calls"}:
        return False
    if kind == "ai":
        _reply(data, timeline)
    elif kind in ("tool", "function"):
        result = read_result(data.get("content"), data.get("status") == "error")
        timeline.answer(text(data, "tool_call_id"), result, text(data, "name"))
    return True


def _reply(data: Data, timeline: Timeline) -> None:
    timeline.agent = text(data, "name") or timeline.agent
    about, before = inner(data, "response_metadata"), timeline.found
    if usage := read_usage(field(data, "usage_metadata")) or read_usage(field(about, "token_usage", "usage")):
        timeline.model(
            None,
            model=text(about, "model_name", "model", "model_id"),
            provider=text(about, "model_provider"),
            finish_reason=text(about, "finish_reason", "stop_reason"),
            output=words(data.get("content")),
            **usage,
        )
    function_calls(data, timeline)
    for invalid in objects(data.get("invalid_tool_calls")):
        call = timeline.call(text(invalid, "id"), text(invalid, "name"), invalid.get("args"))
        why = text(invalid, "error")[:1000] or "The arguments are not valid JSON."
        call.fields["error"] = {"kind": "schema_violation", "message": why}
    if timeline.found == before:  # The provider's own form, which older versions kept alone.
        function_calls(inner(data, "additional_kwargs"), timeline)
    read_parts({"content": data.get("content")}, timeline, has_calls=timeline.found > before)
