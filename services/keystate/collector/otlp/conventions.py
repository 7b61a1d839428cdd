"""The attributes that keystate reads, as a table for each convention.

One span often mixes conventions. Of several attributes for one thing, the first that it has counts.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from keystate.collector.otlp.spans import Span

SCOPE = "keystate.scope"
RUN = "keystate.run"
AGENT = "keystate.agent"
STATE = "keystate.state"
END = "keystate.end"
MCP_STEPS = "keystate.mcp_steps"
ADDRESS = {key: (key, f"ai.telemetry.metadata.{key}") for key in (SCOPE, RUN, AGENT)}
"""Vercel AI puts a call's `metadata` on each of its spans, under a prefix."""

OPERATION = "gen_ai.operation.name"
GEN_AI_TOOL = "gen_ai.tool.name"
CALL_ID = "gen_ai.tool.call.id"
REQUEST_MODEL = "gen_ai.request.model"
MCP_METHOD = "mcp.method.name"
TRACELOOP_KIND = "traceloop.span.kind"
ADK_INPUT = "gcp.vertex.agent.tool_call_args"
ADK_OUTPUT = "gcp.vertex.agent.tool_response"
ADK_EVENT = "gcp.vertex.agent.event_id"
LANGFUSE_USAGE = "langfuse.observation.usage_details"
LANGFUSE_COST = "langfuse.observation.cost_details"
LANGFUSE_STATUS = "langfuse.observation.status_message"
PYDANTIC_DEFERRAL = "pydantic_ai.tool.deferral.name"
AGENT_NAMES = ("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId")
SERVICE = "service.name"

ERROR_TYPE = "error.type"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_ESCAPED = "exception.escaped"

EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
SCORES = ("gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")

Role = Literal["tool", "model"]
Field = (
    Literal["tool", "input", "output", "status"]
    | Literal["model", "provider", "prompt", "answer", "finish_reason", "response_id", "cost"]
    | Literal["input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "total_tokens"]
)


class Convention(NamedTuple):
    name: str
    kind_of: Callable[[Span], Any]
    """Its own word for what a span is. None for a span that does not follow it."""
    roles: Mapping[str, Role]
    fields: Mapping[Field, tuple[str, ...]]


def _gen_ai_kind(span: Span) -> Any:
    said = span.attributes
    if said.get(GEN_AI_TOOL) == "(merged tools)":  # ADK adds it beside the spans of tools that it called at once.
        return "merged tools"
    return said.get(OPERATION, "execute_tool" if GEN_AI_TOOL in said else None)


def _openinference_kind(span: Span) -> Any:
    if span.name.endswith("._prepare_chat_with_tools"):  # LlamaIndex marks every method of a model as `LLM`.
        return "request preparation"
    return kind.upper() if isinstance(kind := span.attributes.get("openinference.span.kind"), str) else None


def _vercel_kind(span: Span) -> Any:
    if "ai.toolCall.name" in span.attributes:
        return "toolCall"
    return kind.rpartition(".")[2] if isinstance(kind := span.attributes.get("ai.operationId"), str) else None


def _logfire_kind(span: Span) -> Any:
    return "function" if span.attributes.get("logfire.msg_template") == "Function: {name}" else None


GEN_AI = Convention(
    "GenAI",
    _gen_ai_kind,
    {"execute_tool": "tool", "chat": "model", "text_completion": "model", "generate_content": "model"},
    {
        "tool": (GEN_AI_TOOL,),
        "input": ("gen_ai.tool.call.arguments", "tool_arguments", ADK_INPUT),  # The second is Pydantic AI's, to v2.
        "output": ("gen_ai.tool.call.result", "tool_response", ADK_OUTPUT),
        "status": ("gen_ai.tool.status", "tool.status"),
        "model": ("gen_ai.response.model", REQUEST_MODEL),
        "provider": ("gen_ai.provider.name", "gen_ai.system"),
        "prompt": ("gen_ai.input.messages",),
        "answer": ("gen_ai.output.messages", "gen_ai.completion.0.content"),
        "finish_reason": ("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason"),
        "response_id": ("gen_ai.response.id",),
        "cost": ("operation.cost", "gen_ai.usage.cost", "gen_ai.cost.total_cost"),
        "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        "cached_tokens": (
            *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
            *("gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cache_read_input_tokens"),
            *("gen_ai.usage.details.cached_tokens", "gen_ai.usage.input_tokens.cached"),
        ),
        "cache_write_tokens": (
            *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
            *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_write_input_tokens"),
        ),
        "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        "total_tokens": ("gen_ai.usage.total_tokens",),
    },
)
VERCEL = Convention(
    "Vercel AI",
    _vercel_kind,
    {"toolCall": "tool", "doGenerate": "model", "doStream": "model"},
    {
        "tool": ("ai.toolCall.name",),
        "input": ("ai.toolCall.args", "ai.toolCall.input"),
        "output": ("ai.toolCall.result", "ai.toolCall.output"),
        "model": ("ai.response.model", "ai.model.id"),
        "provider": ("ai.model.provider",),
        "prompt": ("ai.prompt.messages",),
        "answer": ("ai.response.text", "ai.response.object"),
        "finish_reason": ("ai.response.finishReason",),
        "response_id": ("ai.response.id",),
        "input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
        "cached_tokens": ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
        "output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    },
)
OPENINFERENCE = Convention(
    "OpenInference",
    _openinference_kind,
    {"TOOL": "tool", "LLM": "model"},
    {
        "tool": ("tool.name",),
        "input": ("input.value",),
        "output": ("output.value",),
        "model": ("llm.model_name",),
        "provider": ("llm.provider", "llm.system"),
        "answer": (
            "llm.output_messages.0.message.content",
            *(f"llm.output_messages.0.message.contents.{part}.message_content.text" for part in range(3)),
        ),
        "finish_reason": ("llm.finish_reason",),
        "cost": ("llm.cost.total",),
        "input_tokens": ("llm.token_count.prompt",),
        "cached_tokens": ("llm.token_count.prompt_details.cache_read",),
        "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
        "output_tokens": ("llm.token_count.completion",),
        "total_tokens": ("llm.token_count.total",),
    },
)
OPENLLMETRY = Convention(
    "OpenLLMetry",
    lambda span: span.attributes.get("llm.request.type") or span.attributes.get(TRACELOOP_KIND),
    {"tool": "tool", "chat": "model", "completion": "model"},
    {
        "tool": ("traceloop.entity.name",),
        "input": ("traceloop.entity.input",),
        "output": ("traceloop.entity.output",),
        "model": ("traceloop.association.properties.ls_model_name",),
        "provider": ("traceloop.association.properties.ls_provider",),
        "finish_reason": ("llm.response.finish_reason",),
        "total_tokens": ("llm.usage.total_tokens",),
    },
)
LANGFUSE = Convention(
    "Langfuse",
    lambda span: span.attributes.get("langfuse.observation.type"),
    {"tool": "tool", "generation": "model"},
    {
        "input": ("langfuse.observation.input",),
        "output": ("langfuse.observation.output",),
        "status": ("langfuse.observation.level",),
        "model": ("langfuse.observation.model.name",),
        "answer": ("langfuse.observation.output",),
    },
)
MCP = Convention("MCP", lambda span: span.attributes.get(MCP_METHOD), {"tools/call": "tool"}, {})
LOGFIRE = Convention(
    "Logfire", _logfire_kind, {"function": "tool"}, {"tool": ("name",), "input": ("input",), "output": ("output",)}
)
"""For the OpenAI Agents SDK. Its names are so common that they count only on its own spans."""

_MIXED = (GEN_AI, VERCEL, OPENINFERENCE, OPENLLMETRY, LANGFUSE)
NAMES = tuple(f"{each.name} " for each in (MCP, *_MIXED, LOGFIRE))
"""The kind of a span that follows a convention starts with one of these."""
_KEYS: dict[Field, tuple[str, ...]] = {
    field: tuple(key for each in _MIXED for key in each.fields.get(field, ()))
    for convention in _MIXED
    for field in convention.fields
}
_READ = frozenset(
    {
        *(key for keys in (*ADDRESS.values(), *_KEYS.values(), *LOGFIRE.fields.values()) for key in keys),
        *(STATE, END, MCP_STEPS, SERVICE, *AGENT_NAMES, OPERATION, CALL_ID, MCP_METHOD, TRACELOOP_KIND, ADK_EVENT),
        *("openinference.span.kind", "ai.operationId", "llm.request.type", "langfuse.observation.type"),
        *(LANGFUSE_USAGE, LANGFUSE_COST, LANGFUSE_STATUS, PYDANTIC_DEFERRAL),
        *("logfire.msg_template", "logfire.span_type", "events"),
        *("event.name", "content", "message", "finish_reason", EVALUATION_NAME, *SCORES),
        *(ERROR_TYPE, EXCEPTION_TYPE, EXCEPTION_MESSAGE, EXCEPTION_ESCAPED),
    }
)
is_read = _READ.__contains__
"""All other attributes are passed over."""

_VARYING = re.compile(r"\d+")


def classify(span: Span) -> tuple[str, Role | None]:
    """What kind of span it is, in words for an operator, and which call it stands for, if any."""
    said = span.attributes
    if said.get("logfire.span_type") == "pending_span":  # A copy that Logfire sends when a span starts.
        return "Logfire pending span", None
    kinds = [
        (f"{each.name} {kind}", each.roles.get(kind))
        for each in (MCP, *_MIXED, LOGFIRE)
        if isinstance(kind := each.kind_of(span), str)
    ]
    if any(kind == "GenAI merged tools" for kind, _ in kinds):
        return "GenAI merged tools", None
    if kinds:
        return min(kinds, key=lambda each: ("tool", "model", None).index(each[1]))
    if REQUEST_MODEL in said and "agent.name" not in said and not span.name.startswith("invoke_agent"):
        return "GenAI model call", "model"  # From before the convention named operations.
    return span.library or _VARYING.sub("N", span.name.partition(" ")[0][:100]) or "unnamed", None


def values_of(span: Span, field: Field) -> Iterator[Any]:
    own = LOGFIRE.fields.get(field, ()) if _logfire_kind(span) else ()
    return (span.attributes[key] for key in (*own, *_KEYS[field]) if key in span.attributes)


def text_of(span: Span, field: Field) -> str:
    """OpenLLMetry writes `unknown` for a name that it lacks."""
    return next((each for each in values_of(span, field) if isinstance(each, str) and each not in ("", "unknown")), "")
