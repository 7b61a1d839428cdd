"""SWE-agent's trajectories, and those of mini-SWE-agent."""

import re
from typing import Any

from keystate.calls import read_input, read_result, read_usage
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text, words
from keystate.collector.transcripts.timeline import Timeline

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)


def is_step(item: Data) -> bool:
    return "action" in item and "observation" in item


def begin(transcript: Data, timeline: Timeline) -> None:
    """`trajectory` has what each command printed, and `history` the tool call that the model wrote for it."""
    timeline.memory["mini"] = text(transcript, "trajectory_format").startswith("mini-swe-agent")
    for message in objects(transcript.get("history")):
        if (calls := objects(message.get("tool_calls"))) and not message.get("is_demo"):
            timeline.memory["action", text(message, "action").strip()] = inner(calls[0], "function")


def read(item: Data, timeline: Timeline) -> bool:
    if timeline.memory.get("mini"):
        return _mini_message(item, timeline)
    if not is_step(item):
        return item.get("is_demo") is True
    # A step without an action is a reply that could not be parsed, or the note that the run was stopped.
    if action := text(item, "action").strip():
        function = timeline.memory.get(("action", action), {})
        name, arguments = text(function, "name") or action.split()[0][:100], function.get("arguments", action)
        timeline.step(name, arguments, read_result(item["observation"]), seconds=item.get("execution_time"))
    elif isinstance(item["action"], dict | list):
        timeline.skip("an action that is not text")
    return True


def end(transcript: Data, timeline: Timeline) -> None:
    """Only the totals of the model calls are recorded."""
    stats = inner(inner(transcript, "info"), "model_stats")
    count, cost = stats.get("api_calls"), stats.get("instance_cost")
    if isinstance(count, int) and not any(call.type == "model" for call in timeline.calls):
        usage = read_usage({"input_tokens": stats.get("tokens_sent"), "output_tokens": stats.get("tokens_received")})
        config: Any = read_input(transcript.get("replay_config"))
        model = text(inner(inner(config, "agent"), "model"), "name") if isinstance(config, dict) else ""
        times = [call.time - 1 for call in timeline.calls]  # Each just before the step that it asked for.
        timeline.models(times, count, usage, cost if isinstance(cost, int | float) and 0 < cost < 1e9 else None, model)


def _mini_message(message: Data, timeline: Timeline) -> bool:
    """Without tool calls, a command is a fenced block in the reply, and its result the next user message."""
    said, reply = words(message.get("content")), inner(inner(message, "extra"), "response")
    if usage := read_usage(reply.get("usage")):
        timeline.model(None, model=text(reply, "model"), output=said, **usage)
    if timeline.memory.pop("command", False) and message.get("role") == "user":
        timeline.answer("", read_result(said), "bash")
        return True
    commands = _COMMAND.findall(said) if message.get("role") == "assistant" and not field(message, "tool_calls") else []
    if len(commands) == 1:
        timeline.memory["command"] = timeline.call("", "bash", {"command": commands[0].strip()})
    return len(commands) == 1
