"""The attributes that keystate reads. Of several for one thing, the first that a span has counts."""

SCOPE = "keystate.scope"
RUN = "keystate.run"
AGENT = "keystate.agent"
STATE = "keystate.state"
END = "keystate.end"
ADDRESS = {key: (key, f"ai.telemetry.metadata.{key}") for key in (SCOPE, RUN, AGENT)}
"""Vercel AI puts a call's `metadata` on each of its spans, under a prefix."""

OPERATION = "gen_ai.operation.name"
OPENINFERENCE_KIND = "openinference.span.kind"
GEN_AI_TOOL = "gen_ai.tool.name"
VERCEL_TOOL = "ai.toolCall.name"
ADK_INPUT = "gcp.vertex.agent.tool_call_args"
ADK_OUTPUT = "gcp.vertex.agent.tool_response"

TOOL_NAMES = (GEN_AI_TOOL, "tool.name", VERCEL_TOOL)
INPUTS = ("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", ADK_INPUT, "input.value")
OUTPUTS = ("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", ADK_OUTPUT, "output.value")
AGENT_NAMES = ("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId")
SERVICE = "service.name"

ERROR_TYPE = "error.type"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"

EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
SCORES = ("gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")

READ = frozenset(
    {
        *(spelling for spellings in ADDRESS.values() for spelling in spellings),
        *(STATE, END, OPERATION, OPENINFERENCE_KIND, SERVICE, "event.name"),
        *(*TOOL_NAMES, *INPUTS, *OUTPUTS, *AGENT_NAMES),
        *(ERROR_TYPE, EXCEPTION_TYPE, EXCEPTION_MESSAGE, EVALUATION_NAME, *SCORES),
    }
)
"""All others are passed over unread: whole prompts are among them."""
