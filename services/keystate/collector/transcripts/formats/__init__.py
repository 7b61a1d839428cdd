"""The formats of transcripts. Each message is recognised by itself, because logs mix them."""

from typing import Any

from keystate.collector.transcripts.formats import (
    autogen,
    claude_code,
    codex,
    gemini,
    langchain,
    messages,
    responses,
    swe_agent,
)
from keystate.collector.transcripts.shapes import Data
from keystate.collector.transcripts.timeline import Timeline

NAMES = (
    "OpenAI chat and Responses, Anthropic, Claude Code, Codex, Gemini, Bedrock, AutoGen, LangChain, Vercel AI "
    "and SWE-agent"
)

_READERS = (
    claude_code.read,
    codex.read,
    langchain.read,
    autogen.read,
    gemini.read,
    swe_agent.read,
    responses.read,
    messages.read,
)
"""Each says whether the message was its own. Those that wrap another format's messages come first."""


def read_message(message: Data, timeline: Timeline) -> bool:
    """Whether the message is in a known format. If it is not, the calls that it seems to hold count as unread."""
    if any(read(message, timeline) for read in _READERS):
        return True
    messages.skip_calls_in(message, timeline)
    return False


def session_of(line: Any) -> str:
    """The session that a line of a coding agent's log names, if it names one."""
    return claude_code.session_of(line) or codex.session_of(line)
