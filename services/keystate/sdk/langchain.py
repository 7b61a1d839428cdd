"""Supervises a LangChain agent: `create_agent(model, middleware=[Keystate()])`. It needs the `langchain` extra."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast

from keystate.calls import as_text
from keystate.sdk.adapting.extras import needs_extra
from keystate.sdk.adapting.supervisor import Supervisor, memory_of, suspend
from keystate.sdk.adapting.tool_call import Answer
from keystate.sdk.durations import Duration
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.current import entered_run
from keystate.sdk.transport.waiting import BLOCKING, ON_LOOP, Waiter, block, resolved

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain.chat_models import init_chat_model
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, LLMResult
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.config import get_config
    from langgraph.errors import GraphInterrupt

    from keystate.sdk.langgraph.messages import reply_of
    from keystate.sdk.langgraph.nodes import path_of
    from keystate.sdk.langgraph.supervision import KEY

__all__ = ["Keystate"]

_INTERRUPTED = "langchain"


class Keystate(AgentMiddleware[Any, Any, Any]):
    """Reports the agent's calls to the current run, and obeys the run's actions."""

    def __init__(
        self,
        *,
        models: Mapping[str, BaseChatModel | str] | None = None,
        effects: Mapping[str, str] | None = None,
        agents: Mapping[str, str] | None = None,
        wait: Duration | None = None,
    ) -> None:
        ready = {mode: init_chat_model(m) if isinstance(m, str) else m for mode, m in (models or {}).items()}
        self._supervisor = Supervisor(ready, effects, agents, wait)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ModelResponse[Any]:
        return block(self._call_model(request, handler, BLOCKING))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ModelResponse[Any]:
        return await self._call_model(request, handler, ON_LOOP)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return block(self._call_tool(request, handler, BLOCKING))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await self._call_tool(request, handler, ON_LOOP)

    async def _call_model(
        self, request: ModelRequest[Any], handler: Callable[..., Any], waiter: Waiter
    ) -> ModelResponse[Any]:
        agent, graph_run = _place()
        if not (turn := await self._supervisor.before_model(agent, waiter, graph_run)):
            return cast(ModelResponse[Any], await resolved(handler(request)))
        said = [HumanMessage(turn.advice)] if turn.advice else []
        request = request.override(model=turn.model or request.model, messages=[*request.messages, *said])
        try:
            response: ModelResponse[Any] = await resolved(handler(request))
        except BaseException as error:
            if graph_run or isinstance(error, GraphInterrupt):
                turn.unheard()
            else:
                turn.failed(error, **_asked(request.model))
            raise
        reply = next((message for message in response.result if isinstance(message, AIMessage)), None)
        if graph_run or not reply:
            turn.heard()
        else:
            generations = LLMResult(generations=[[ChatGeneration(message=reply)]])
            turn.answered(**_asked(request.model) | reply_of(generations))
        return replace(response, result=[*said, *response.result])

    async def _call_tool(self, request: ToolCallRequest, handler: Callable[..., Any], waiter: Waiter) -> Any:
        asked = request.tool_call
        agent, graph_run = _place()
        if not (call := await self._supervisor.before_tool(agent, asked["name"], asked["args"], waiter, graph_run)):
            return await resolved(handler(request))
        call.is_reported_elsewhere = graph_run is not None

        def reply(answer: Answer) -> ToolMessage:
            content, status = (answer.refusal, "error") if answer.refusal else (as_text(answer.receipt), "success")
            return ToolMessage(content, tool_call_id=asked["id"], name=asked["name"], status=status)

        return await call.make(lambda: handler(request), reply)


def _place() -> tuple[str | None, BaseRun | None]:
    """The agent's name and, if a `Supervised` graph is running it and so reports its calls, that graph's run."""
    config = get_config()
    supervision = config["configurable"].get(KEY)
    graph_run = supervision.run_of(path_of(config["metadata"])) if supervision else None
    return config["metadata"].get("lc_agent_name"), graph_run


def _asked(model: Any) -> dict[str, Any]:
    about = model._get_ls_params() if isinstance(model, BaseChatModel) else {}
    return {"model": about.get("ls_model_name"), "provider": about.get("ls_provider")}


class _Interrupts(BaseCallbackHandler):
    """A middleware does not see an interrupt that another one raises, as the one for human review does."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_custom_event = True

    def on_chain_error(self, error: BaseException, **_: Any) -> None:
        if isinstance(error, GraphInterrupt) and (run := entered_run()):
            memory_of(run).interruptions.add(_INTERRUPTED)

    def on_chain_end(self, outputs: Any, *, parent_run_id: Any = None, **_: Any) -> None:
        if parent_run_id is None and (run := entered_run()) and _INTERRUPTED in memory_of(run).interruptions:
            memory_of(run).interruptions.discard(_INTERRUPTED)
            suspend(run)


register_configure_hook(ContextVar("keystate_interrupts", default=_Interrupts()), inheritable=True)  # noqa: B039
