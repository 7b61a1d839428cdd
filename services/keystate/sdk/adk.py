"""Supervises a Google ADK agent: `App(..., plugins=[Keystate()])`. It needs the `adk` extra."""

from collections.abc import Mapping
from typing import Any

from keystate.calls import read_function_response
from keystate.sdk.adapting.extras import needs_extra
from keystate.sdk.adapting.supervisor import Supervisor, Turn, memory_of, suspend
from keystate.sdk.adapting.tool_call import Answer, ToolCall
from keystate.sdk.durations import Duration
from keystate.sdk.runs.current import begin_call, entered_run
from keystate.sdk.transport.waiting import ON_LOOP

with needs_extra("adk"):
    from google.adk.agents.callback_context import CallbackContext
    from google.adk.agents.invocation_context import InvocationContext
    from google.adk.events import Event
    from google.adk.models import BaseLlm, LLMRegistry
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins import BasePlugin
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.tool_context import ToolContext
    from google.genai import types

__all__ = ["Keystate"]

Data = dict[str, Any]


class Keystate(BasePlugin):
    """Reports the calls of an app's agents to the current run, and obeys the run's actions."""

    def __init__(
        self,
        *,
        models: Mapping[str, BaseLlm | str] | None = None,
        effects: Mapping[str, str] | None = None,
        agents: Mapping[str, str] | None = None,
        wait: Duration | None = None,
    ) -> None:
        super().__init__("keystate")
        ready = {mode: LLMRegistry.new_llm(m) if isinstance(m, str) else m for mode, m in (models or {}).items()}
        self._supervisor = Supervisor(ready, effects, agents, wait)

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        _take_turn(callback_context)  # Another callback may have answered the last request in the model's place.
        name = callback_context.agent_name
        if not (turn := await self._supervisor.before_model(name, ON_LOOP)):
            return
        transcript = memory_of(turn.run).transcripts[name]
        llm_request.contents = transcript.with_advice(llm_request.contents, turn.advice, _message)
        invocation: Any = callback_context._invocation_context
        agent = invocation.agent
        if turn.model:
            # ADK asks the invocation's agent for its model. The agent itself is shared with other runs.
            invocation.agent = agent.model_copy(update={"model": turn.model})
            llm_request.model = turn.model.model
        memory_of(turn.run).open_calls[id(invocation)] = turn, agent, llm_request.model, invocation

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        if llm_response.partial or not (taken := _take_turn(callback_context)):
            return
        turn, model = taken
        parts = llm_response.content.parts or () if llm_response.content else ()
        text = "".join(part.text for part in parts if part.text and not part.thought)
        turn.answered(
            model=llm_response.model_version or model,
            usage=llm_response.usage_metadata,
            finish_reason=llm_response.finish_reason and llm_response.finish_reason.name.lower(),
            error=None if parts else llm_response.error_message or llm_response.error_code,
            **({"output": text} if text else {}),
        )

    async def on_model_error_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest, error: Exception
    ) -> None:
        if taken := _take_turn(callback_context):
            taken[0].failed(error, model=taken[1])

    async def before_tool_callback(self, *, tool: BaseTool, tool_args: Data, tool_context: ToolContext) -> Data | None:
        if not (call := await self._supervisor.before_tool(tool_context.agent_name, tool.name, tool_args, ON_LOOP)):
            return None
        if not call.answer:
            memory_of(call.run).open_calls[id(tool_context)] = call, tool_context
            begin_call(call)
        return _reply(call.answer)

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: Data, tool_context: ToolContext, result: Any
    ) -> None:
        if call := _take_call(tool_context):
            # A transfer returns nothing, which must not count as an empty result.
            transfer = tool_context.actions.transfer_to_agent
            await call.returned(read_function_response({"agent": transfer} if transfer and not result else result))

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: Data, tool_context: ToolContext, error: Exception
    ) -> Data | None:
        if not (call := _take_call(tool_context)):
            return None
        await call.raised(error)
        return _reply(call.answer)

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        if event.long_running_tool_ids and (run := entered_run()):
            memory_of(run).interruptions.add(invocation_context.invocation_id)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if (run := entered_run()) and invocation_context.invocation_id in memory_of(run).interruptions:
            memory_of(run).interruptions.discard(invocation_context.invocation_id)
            suspend(run)


def _take_turn(context: CallbackContext) -> tuple[Turn, str | None] | None:
    invocation, run = context._invocation_context, entered_run()
    if not (run and (taken := memory_of(run).open_calls.pop(id(invocation), None))):
        return None
    turn, invocation.agent, model, _ = taken
    return turn, model


def _take_call(context: ToolContext) -> ToolCall | None:
    run = entered_run()
    return memory_of(run).open_calls.pop(id(context), (None,))[0] if run else None


def _message(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=text)])


def _reply(answer: Answer | None) -> Data | None:
    if answer is None:
        return None
    if answer.refusal:
        return {"error": answer.refusal}
    return answer.receipt if isinstance(answer.receipt, dict) else {"result": answer.receipt}
