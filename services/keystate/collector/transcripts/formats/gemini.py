"""Gemini's contents and responses, ADK's events, which wrap a content, and Gemini CLI's saved sessions."""

from keystate.calls import Result, read_function_response, read_result, read_usage
from keystate.collector.transcripts.formats.messages import skip_calls_in
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text, words
from keystate.collector.transcripts.timeline import Timeline


def read(message: Data, timeline: Timeline) -> bool:
    if message.get("type") == "gemini":
        _cli_message(message, timeline)
        return True
    reply = next(iter(objects(message.get("candidates"))), message)
    content = inner(reply, "content") or reply
    parts = [content["parts"]] if isinstance(content.get("parts"), dict) else objects(content.get("parts"))
    usage = read_usage(field(message, "usage_metadata"))
    # Vercel AI's messages have `parts` too, each with a type.
    if not (parts or (usage and "role" not in message)) or any("type" in part for part in parts):
        return False
    if message.get("partial") is True:  # ADK repeats the whole at the end.
        return True
    if text(message, "author") not in ("", "user"):
        timeline.agent = text(message, "author")
    if usage:
        timeline.model(
            ("response", text(message, "response_id")) if field(message, "response_id") else None,
            model=text(message, "model_version"),
            finish_reason=text(reply, "finish_reason"),
            output=words(parts),
            **usage,
        )
    # A streamed reply is saved as several contents. Its calls have no ids, and are answered in their order.
    if content.get("role") == "model":
        if timeline.memory.get("model turn") == timeline.turn - 1:
            timeline.turn -= 1
        timeline.memory["model turn"] = timeline.turn
    for part in parts:
        _part(part, timeline)
    return True


def _part(part: Data, timeline: Timeline) -> None:
    if call := inner(part, "function_call", "tool_call"):
        timeline.call(text(call, "id"), text(call, "name", "tool_type"), field(call, "args") or {})
    elif given := inner(part, "function_response", "tool_response"):
        result = read_function_response(given.get("response"))
        timeline.answer(text(given, "id"), result, text(given, "name", "tool_type"))
    elif code := inner(part, "executable_code"):
        timeline.call(text(code, "id"), "code_execution", code.get("code"))
    elif ran := inner(part, "code_execution_result"):
        failed = ran.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        timeline.answer(text(ran, "id"), read_result(ran.get("output"), failed), "code_execution")
    else:
        skip_calls_in(part, timeline)


def _cli_message(message: Data, timeline: Timeline) -> None:
    message_id = text(message, "id")
    if tokens := inner(message, "tokens"):
        names = {"input": "prompt", "output": "candidates", "cached": "cached_content", "thoughts": "thoughts"}
        usage = read_usage({f"{name}_token_count": tokens.get(short) for short, name in names.items()})
        timeline.model(message_id or None, model=text(message, "model"), output=words(message.get("content")), **usage)
    for number, call in enumerate(objects(message.get("toolCalls"))):
        given = inner(next(iter(objects(call.get("result"))), {}), "function_response")
        failed = call.get("status") == "error"
        result = read_function_response(given.get("response"), failed) if given or failed else Result()
        result = Result.denied() if call.get("status") == "cancelled" else result
        timeline.step(text(call, "name"), call.get("args"), result, (message_id, number) if message_id else None)
