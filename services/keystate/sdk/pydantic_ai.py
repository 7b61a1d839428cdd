"""Supervises a Pydantic AI agent: `Agent(model, capabilities=[Keystate()])`. It needs the `pydantic-ai` extra."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from keystate.calls import Result, read_input, read_result
from keystate.sdk.adapting.extras import needs_extra
from keystate.sdk.adapting.supervisor import Supervisor, Turn, memory_of, suspend
from keystate.sdk.adapting.tool_call import Answer
from keystate.sdk.durations import Duration
from keystate.sdk.runs.current import entered_run
from keystate.sdk.runs.tools import result_of
from keystate.sdk.transport.waiting import ON_LOOP

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ModelAPIError, ToolFailed
    from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn, ToolReturnPart
    from pydantic_ai.models import Model, ModelRequestContext, infer_model

__all__ = ["Keystate"]

_turn: ContextVar[Turn | None] = ContextVar("keystate_pydantic_ai_turn", default=None)


class Keystate(AbstractCapability[Any]):
    """Reports the agent's calls to the current run, and obeys the run's actions."""

    def __init__(
        self,
        *,
        models: Mapping[str, Model | str] | None = None,
        effects: Mapping[str, str] | None = None,
        agents: Mapping[str, str] | None = None,
        wait: Duration | None = None,
    ) -> None:
        models = {mode: infer_model(model) for mode, model in (models or {}).items()}
        self._supervisor = Supervisor(models, effects, agents, wait)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        self._report_calls_that_never_ran(ctx)
        turn = await self._supervisor.before_model(_name(ctx), ON_LOOP)
        _turn.set(turn)
        try:
            response: ModelResponse = await handler(request_context)
        except BaseException as error:
            if turn:
                model = turn.model or request_context.model
                turn.failed(error, model=model.model_name, provider=model.system)
                if not isinstance(error, Exception):
                    memory_of(turn.run).open_calls[ctx.run_id] = turn
            raise
        if turn:
            turn.answered(
                model=response.model_name,
                provider=response.provider_name,
                usage=response.usage,
                finish_reason=response.finish_reason,
                **({"output": response.text} if response.text else {}),
            )
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        turn = _turn.get()
        if turn and turn.advice:
            ctx.enqueue(turn.advice)
        return replace(request_context, model=turn.model) if turn and turn.model else request_context

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: dict[str, Any], handler: Any
    ) -> Any:
        if not (ours := await self._supervisor.before_tool(_name(ctx), call.tool_name, args, ON_LOOP)):
            return await handler(args)
        memory_of(ours.run).reported_calls.add(call.tool_call_id)
        return await ours.make(lambda: handler(args), _reply, _read)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if isinstance(result.output, DeferredToolRequests) and (run := self._supervisor.speaker(_name(ctx))):
            suspend(run)
        return result

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> AgentRunResult[Any]:
        # The error of a stream goes to its reader, and the request itself is only cancelled.
        run = entered_run()
        if run and (turn := memory_of(run).open_calls.pop(ctx.run_id, None)) and isinstance(error, ModelAPIError):
            turn.failed(error, model=error.model_name)
        raise error

    def _report_calls_that_never_ran(self, ctx: RunContext[Any]) -> None:
        """No hook tells of an unknown tool, or of a call that a person denied."""
        if len(ctx.messages) < 2 or not (run := self._supervisor.speaker(_name(ctx))):
            return
        reported = memory_of(run).reported_calls
        asked = {part.tool_call_id: part.args for part in ctx.messages[-2].parts if isinstance(part, ToolCallPart)}
        for part in ctx.messages[-1].parts:
            if not isinstance(part, ToolReturnPart):
                continue
            if part.outcome in ("retried", "denied") and part.tool_call_id not in reported:
                said = part.model_response_str()
                result = Result.denied(said) if part.outcome == "denied" else read_result(said, failed=True)
                arguments = read_input(asked.get(part.tool_call_id) or {})
                run.step(
                    part.tool_name, input=arguments, group=memory_of(run).groups.get(_name(ctx)), **result.fields()
                )
            reported.discard(part.tool_call_id)


def _name(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None


def _read(result: Any) -> Result:
    return result_of(result.return_value if isinstance(result, ToolReturn) else result)


def _reply(answer: Answer) -> Any:
    if answer.refusal:
        raise ToolFailed(answer.refusal)
    return answer.receipt
