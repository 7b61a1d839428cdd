"""How a result says that its call failed, was denied or was only interrupted."""

import re
from typing import Any

from keystate.messages.events import ErrorKind

_INTERRUPTS = (
    *("GraphInterrupt", "NodeInterrupt", "GraphBubbleUp", "ParentCommand", "GraphDrained"),  # LangGraph
    *("ApprovalRequired", "CallDeferred"),  # Pydantic AI
    "InterruptException",  # Strands
    "WaitingForEvent",  # LlamaIndex
    "ApprovalPending",  # keystate
)
_INTERRUPT = re.compile(
    rf"(?:\w+\.)*(?:{'|'.join(_INTERRUPTS)})(?:$|[:(])|[(\[]Interrupt\(value=|\[Request interrupted by user"
    r"|This tool call requires confirmation"  # ADK
)

_PLAIN_ERRORS = (
    # "Error: no such file" and "Error reading a.txt", but not "Error rate: 0%", "Error: none" or "Error handling".
    r"(?i:error\s*(?:[:!]|-\s|\.?$)(?!\s*(?:none|null|false|0|\d*\.\d+%?|\d+%)\s*(?:$|[,\n])))",
    r"(?i:error\s*(?:code:?\s*)?[(\[]?(?:[a-z]{0,2}-?\d{3,}\b|[1-9]\d?[:)\]]))",
    r"(?i:error (?:while|when|during|in|on|at|from|with|occurred|encountered|response from)\b)",
    r"(?i:error (?!handling|logging\b(?! in)|reporting|tracking|monitoring|correcting|checking\b(?! \w+:))\w+ing\b)",
    r"(?i:traceback \(most recent)",
    r"(?:\w+\.)*(?:[A-Z]\w*Error|(?:[A-Z]\w*)?Exception)(?::|\(['\"])",
)
_FRAMEWORK_ERRORS = (
    r"An error occurred while (?:running the tool|parsing tool arguments)",  # OpenAI Agents
    r"An error occurred while invoking the function",  # Semantic Kernel
    r"<tool_use_error>",  # Claude Code
    r"failed to parse function arguments|apply_patch verification failed|exec_command failed|execution error:",  # Codex
    r"MCP error -?\d+:",
    r"I encountered an error while trying to use the tool",  # CrewAI
    r"Encountered error: ",  # LlamaIndex
    r"Failed to invoke function \S+ with converted arguments",  # Gemini
)
_UNKNOWN_TOOL = (
    r"Unknown tool(?: name)?(?::| \S+, should be)",  # MCP, Pydantic AI, smolagents, Strands
    r"\S+ is not a valid tool, try one of",  # LangChain
    r"Tool \S+ not found(?:\.|$| in )",  # OpenAI Agents, LlamaIndex, Gemini CLI
    r"unsupported (?:custom tool )?call: ",  # Codex
    r"Model tried to call unavailable tool",  # Vercel AI
    r"Action '[^'\n]*' don't exist",  # CrewAI
)
_DENIED = (
    r"The user doesn't want to (?:proceed with this tool use|take this action)",  # Claude Code
    r"Permission to use \S+ (?:[^\n]* )?has been denied",  # Claude Code
    r"(?:exec command|patch) rejected by user",  # Codex
    r"This tool call is rejected\.",  # ADK
    r"Tool execution was not approved\.",  # OpenAI Agents
    r"The tool call was denied\.",  # Pydantic AI
    r"User rejected the tool call for ",  # LangChain
    r"Tool (?:call )?execution denied\.",  # Vercel AI
)
_KINDS: tuple[tuple[ErrorKind, re.Pattern[str]], ...] = (
    ("policy_block", re.compile("|".join(_DENIED))),
    ("timeout", re.compile(r"Tool '[^'\n]+' timed out after ")),  # OpenAI Agents
    ("tool_error", re.compile("|".join((*_PLAIN_ERRORS, *_FRAMEWORK_ERRORS, *_UNKNOWN_TOOL)))),
)
_IS_UNKNOWN_TOOL = re.compile(f"(?:Error: )?(?:{'|'.join(_UNKNOWN_TOOL)})")
_RETRY_PROMPT = "\n\nFix the errors and try again."  # Pydantic AI
_EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")
_NO_ERROR = ("", "none", "null", "false", "ok", "0", "no error")


def is_interrupt(error: object) -> bool:
    """Whether an exception, or its class name or text, only pauses the call or hands control to another agent."""
    if isinstance(error, str):
        return _INTERRUPT.match(error) is not None
    return isinstance(error, BaseException) and any(kind.__name__ in _INTERRUPTS for kind in type(error).__mro__)


def is_unknown_tool(text: str) -> bool:
    """Whether this is a framework's answer to a call of a tool that does not exist."""
    return _IS_UNKNOWN_TOOL.match(text.lstrip()[:500]) is not None


def kind_of_text(text: str) -> ErrorKind | None:
    """Only the start counts: a file or a log that mentions an error further down was read successfully."""
    start = text.lstrip()[:500]
    fallback: ErrorKind | None = "tool_error" if text.endswith(_RETRY_PROMPT) else None
    return next((kind for kind, pattern in _KINDS if pattern.match(start)), fallback)


def failure_in(data: dict[str, Any]) -> Any:
    """The part of a tool's own result that reports a failure, or None if it reports none."""
    status = status.lower() if isinstance(status := data.get("status"), str) else None
    error = data.get("error")
    succeeded = status in ("ok", "success") or data.get("success") is True or data.get("ok") is True
    if not succeeded and _is_error(error):
        return data if isinstance(error, int) else error
    if status == "error" or data.get("isError") is True or data.get("is_error") is True:
        return data
    # Without a command's output beside it, an exit code is a fact about something else, such as a listed job.
    if any(name in data for name in ("stdout", "stderr", "output")):
        return data if any(type(code := data.get(name)) is int and code for name in _EXIT_CODES) else None
    return None


def _is_error(error: Any) -> bool:
    """A float is a measurement, as in `{"mean": 4.1, "error": 0.2}`."""
    if isinstance(error, str):
        return error.strip().lower() not in _NO_ERROR
    if isinstance(error, dict):
        return any(isinstance(part, str | int | dict | list) and part for part in error.values())
    return isinstance(error, int | list) and bool(error)
