"""Supervises the OpenAI Agents SDK: `Runner.run(agent, text, hooks=keystate, run_config=keystate.run_config())`.

It needs the `openai-agents` extra.
"""

from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from keystate.calls import Result, as_text, read_input
from keystate.sdk.adapting.extras import needs_extra
from keystate.sdk.adapting.supervisor import Supervisor, Turn, checkpoint, memory_of, suspend
from keystate.sdk.adapting.tool_call import Answer, ToolCall
from keystate.sdk.durations import Duration
from keystate.sdk.errors import Aborted, ApprovalPending
from keystate.sdk.runs.current import current_call, entered_run
from keystate.sdk.runs.tools import result_of
from keystate.sdk.transport.waiting import ON_LOOP, resolved

with needs_extra("openai-agents"):
    from agents import Agent, FunctionTool, Handoff, Model, ModelResponse, RunConfig, RunHooks, UserError
    from agents.run import CallModelData, ModelInputData

__all__ = ["Keystate"]

_ATTACH = "Pass both: `Runner.run(agent, text, hooks=keystate, run_config=keystate.run_config())`"


@dataclass(slots=True)
class _Request:
    """What the input filter hands on to the model, which the runner calls next in the same task."""

    agent: Agent[Any]
    model: Model
    turn: Turn | None
    is_agents_own: bool
    has_hooks: bool = False


_request: ContextVar[_Request | None] = ContextVar("keystate_openai_request", default=None)


class Keystate(RunHooks[Any]):
    """Reports the calls of a runner's agents to the current run, and obeys the run's actions."""

    def __init__(
        self,
        *,
        models: Mapping[str, Model | str] | None = None,
        effects: Mapping[str, str] | None = None,
        agents: Mapping[str, str] | None = None,
        wait: Duration | None = None,
    ) -> None:
        self._supervisor = Supervisor(models, effects, agents, wait)

    def run_config(self, base: RunConfig | None = None) -> RunConfig:
        """Your own configuration, with what hooks cannot do: advising the model, and switching it."""
        base = base or RunConfig()

        async def before_model(data: CallModelData[Any]) -> ModelInputData:
            if theirs := base.call_model_input_filter:
                data.model_data = await resolved(theirs(data))
            return await self._before_model(data, base)

        async def format_error(about: Any) -> str | None:
            if about.kind != "tool_exception":
                self._never_ran(about)
            return await resolved(base.tool_error_formatter(about)) if base.tool_error_formatter else None

        model = _Delegate(self)
        return replace(base, model=model, call_model_input_filter=before_model, tool_error_formatter=format_error)

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: Any, input_items: Any) -> None:
        if not (request := _request.get()) or request.agent is not agent:
            raise UserError(f"keystate's hooks need its run config. {_ATTACH}")
        request.has_hooks = True

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        # Waiting here, for a resume or an approval, does not count against the tool's own time-out.
        if isinstance(tool, FunctionTool):
            _intercept(tool)
            context._keystate_call = await self._before_tool(context)
        elif run := self._supervisor.speaker(agent.name):
            if tool.name in self._supervisor.effects:
                raise UserError(f"Only a function tool can be among keystate's `effects`, and {tool.name} is not one")
            await checkpoint(run, ON_LOOP)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: object) -> None:
        if stop := getattr(context, "_keystate_stop", None):
            raise stop  # The tool's failure handler has turned it into text.
        if run := self._supervisor.speaker(agent.name):
            if not isinstance(tool, FunctionTool):
                run.step(tool.name, **result_of(result).fields())
            if memory_of(run).interruptions:
                suspend(run)

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        if run := self._supervisor.speaker(from_agent.name):
            run.step(Handoff.default_tool_name(to_agent), input={}, output={"agent": to_agent.name})

    async def _before_model(self, data: CallModelData[Any], base: RunConfig) -> ModelInputData:
        agent, given = data.agent, data.model_data
        turn = await self._supervisor.before_model(agent.name, ON_LOOP)
        override = (turn and turn.model) or base.model
        chosen = override or agent.model
        model = chosen if isinstance(chosen, Model) else base.model_provider.get_model(chosen)
        _request.set(_Request(agent, model, turn, is_agents_own=not override))
        if not turn:
            return given
        memory = memory_of(turn.run)
        if not current_call():
            memory.interruptions.clear()
        items = memory.transcripts[agent.name].with_advice(given.input, turn.advice, _message)
        return replace(given, input=items)

    async def _before_tool(self, context: Any) -> ToolCall | None:
        if run := entered_run():
            memory_of(run).interruptions.discard(context.tool_call_id)
        arguments = read_input(context.tool_arguments or "{}")
        return await self._supervisor.before_tool(context.agent.name, context.tool_name, arguments, ON_LOOP)

    def _never_ran(self, about: Any) -> None:
        agent = request.agent.name if (request := _request.get()) else None
        if run := self._supervisor.speaker(agent):
            memory_of(run).interruptions.discard(about.call_id)
            denied = about.kind == "approval_rejected"
            error = Result.denied().error if denied else about.default_message
            run.step(about.tool_name, error=error, group=memory_of(run).groups.get(agent))


class _Delegate(Model):
    """Stands in for whichever model the agent or the run's mode calls for, and reports each call."""

    def __init__(self, keystate: Keystate) -> None:
        self.keystate = keystate

    def __getattr__(self, name: str) -> Any:
        if not (request := _request.get()) or name.startswith("__"):
            raise AttributeError(name)
        return getattr(request.model, name)

    def get_retry_advice(self, request: Any) -> Any:
        return _current().model.get_retry_advice(request)

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        request, options = _prepare(args, options)
        try:
            response = await request.model.get_response(**options)
        except BaseException as error:
            _failed(request, error)
            raise
        _answered(request, response, options["tools"])
        return response

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        request, options = _prepare(args, options)
        answered = False
        try:
            async for event in request.model.stream_response(**options):
                if event.type in ("response.completed", "response.incomplete"):
                    answered = True
                    _answered(request, event.response, options["tools"])
                yield event
        except BaseException as error:
            if not answered:
                _failed(request, error)
            raise


def _current() -> _Request:
    if not (request := _request.get()):
        raise UserError("Give your own `call_model_input_filter` to `keystate.run_config(RunConfig(...))`")
    return request


def _prepare(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[_Request, dict[str, Any]]:
    request = _current()
    if not (request.has_hooks or current_call()):  # An agent that is another's tool inherits only the run config.
        raise UserError(f"keystate's run config needs its hooks. {_ATTACH}")
    names = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
    options = dict(zip(names, args, strict=False)) | options
    if request.is_agents_own:  # The runner leaves out a model's default settings when a run config has a model.
        options["model_settings"] = request.agent.model_settings.resolve(options["model_settings"])
    for tool in options["tools"]:
        if isinstance(tool, FunctionTool):
            _intercept(tool)
    return request, options


def _failed(request: _Request, error: BaseException) -> None:
    if request.turn:
        request.turn.failed(error, model=_name(request.model))


def _answered(request: _Request, response: Any, tools: list[Any]) -> None:
    if not (turn := request.turn):
        return
    messages = (item for item in response.output if item.type == "message")
    text = "".join(getattr(part, "text", "") for message in messages for part in message.content)
    turn.answered(model=_name(request.model), usage=response.usage, **({"output": text} if text else {}))
    # No hook tells of an interruption. A call that may need approval counts as one until it begins.
    guarded = {tool.name for tool in tools if getattr(tool, "needs_approval", False)}
    if waiting := {item.call_id for item in response.output if item.type == "function_call" and item.name in guarded}:
        memory_of(turn.run).interruptions.update(waiting)
        suspend(turn.run)


def _intercept(tool: FunctionTool) -> None:
    """No hook can answer in a tool's place. The wrapper does nothing in a run that has no keystate."""
    # Inside the tool's failure handler, if it has one, the exception itself can be seen.
    holder, name = tool.on_invoke_tool, "_invoke_tool_impl"
    owner, name = (holder, name) if hasattr(holder, name) else (tool, "on_invoke_tool")
    invoke = getattr(owner, name)
    if hasattr(invoke, "_keystate"):
        return

    async def intercepted(context: Any, arguments: str) -> Any:
        delegate = getattr(getattr(context, "run_config", None), "model", None)
        call: ToolCall | None = vars(context).pop("_keystate_call", None)
        if not call and isinstance(delegate, _Delegate):
            call = await delegate.keystate._before_tool(context)
        if not call:
            return await invoke(context, arguments)
        try:
            return await call.make(lambda: invoke(context, arguments), _reply)
        except (Aborted, ApprovalPending) as stop:
            context._keystate_stop = stop
            raise

    vars(intercepted).update(getattr(invoke, "__dict__", {}), _keystate=True)
    setattr(owner, name, intercepted)


def _name(model: Model) -> str | None:
    return name if isinstance(name := getattr(model, "model", None), str) else None


def _message(text: str) -> Any:
    return {"role": "user", "content": text}


def _reply(answer: Answer) -> str:
    return answer.refusal or as_text(answer.receipt)
