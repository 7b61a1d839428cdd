"""AutoGen AgentChat's messages and events, and the model messages of an agent's saved state."""

from keystate.calls import read_result, read_usage
from keystate.collector.transcripts.formats.messages import function_calls, skip_calls_in
from keystate.collector.transcripts.shapes import Data, inner, objects, text
from keystate.collector.transcripts.timeline import Timeline

_REQUESTS = ("ToolCallRequestEvent", "AssistantMessage")
_RESULTS = ("ToolCallExecutionEvent", "FunctionExecutionResultMessage")


def read(message: Data, timeline: Timeline) -> bool:
    kind, content = text(message, "type"), message.get("content")
    if "role" in message or not ("models_usage" in message or kind.endswith(("Message", "Event"))):
        return False
    timeline.agent = text(message, "source") or timeline.agent
    if usage := read_usage(message.get("models_usage")):
        timeline.model(None, output=content if isinstance(content, str) else "", **usage)
    if kind in _REQUESTS:
        timeline.memory["requests", timeline.agent] = True
        function_calls({"tool_calls": objects(content)}, timeline)
    elif kind in _RESULTS:
        _answer(objects(content), timeline)
    elif kind == "ToolCallSummaryMessage":
        # It repeats the events before it, unless only the chat messages were kept.
        if ("requests", timeline.agent) not in timeline.memory:
            function_calls(message, timeline)
            _answer(objects(message.get("results")), timeline)
    elif kind == "CodeGenerationEvent":
        timeline.memory["code"] = message.get("code_blocks")
    elif kind == "CodeExecutionEvent":
        timeline.step("code_execution", timeline.memory.pop("code", None), read_result(inner(message, "result")))
    elif kind != "HandoffMessage":  # Its context repeats earlier calls.
        skip_calls_in({**message, "content": objects(content)}, timeline)
    return True


def _answer(results: list[Data], timeline: Timeline) -> None:
    for given in results:
        result = read_result(given.get("content"), given.get("is_error") is True)
        timeline.answer(text(given, "call_id"), result, text(given, "name"))
