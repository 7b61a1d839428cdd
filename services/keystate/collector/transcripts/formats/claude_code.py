"""Claude Code's session logs and its `stream-json` output. A line wraps a part of an Anthropic message."""

from keystate.calls import read_result
from keystate.collector.transcripts.formats import messages
from keystate.collector.transcripts.shapes import Data, inner, text, words
from keystate.collector.transcripts.timeline import Timeline

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


def session_of(line: Data) -> str:
    return text(line, "session_id") if _is_turn(line) else ""


def read(line: Data, timeline: Timeline) -> bool:
    if not _is_turn(line):
        # A `progress` line or a `stream_event` repeats what another line, or a sub-agent's own log, has in full.
        is_note = line.get("type") in ("system", "progress", "attachment", "stream_event", "result", "tool_progress")
        return "role" not in line and (line.get("type") in _BOOKKEEPING or (is_note and bool(text(line, "session_id"))))
    if uuid := text(line, "uuid"):
        if ("line", uuid) in timeline.memory:  # A resumed or compacted session writes earlier lines again.
            return True
        timeline.memory["line", uuid] = True
    if line.get("isSidechain") is True or line.get("parent_tool_use_id"):
        timeline.agent = text(line, "agent_id", "parent_tool_use_id") or "subagent"
    message = {"role": line["type"], **line["message"]}
    if line.get("isApiErrorMessage") is True:
        timeline.model(error=read_result(words(message.get("content")), failed=True).error)
    elif message.get("model") != "<synthetic>":  # Claude Code wrote that one itself.
        messages.read(message, timeline)
    return True


def _is_turn(line: Data) -> bool:
    return line.get("type") in ("user", "assistant") and bool(inner(line, "message"))
