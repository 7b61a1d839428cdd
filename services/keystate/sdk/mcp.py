"""Supervises the callers of an MCP server: `MCPServer(name, middleware=[Keystate("scope")])`.

A caller names its run in `_meta`, as `keystate/run`. It needs the `mcp` extra.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast

from keystate.calls import as_text, read_result
from keystate.sdk.adapting.advice import refusal_text
from keystate.sdk.adapting.extras import needs_extra
from keystate.sdk.adapting.supervisor import Supervisor
from keystate.sdk.adapting.tool_call import BEFORE_MODEL, Answer, ToolCall
from keystate.sdk.client import AsyncClient, Client
from keystate.sdk.durations import Duration
from keystate.sdk.errors import Aborted, Refused
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.current import begin_call, inside
from keystate.sdk.transport.waiting import ON_LOOP

with needs_extra("mcp"):
    from mcp.server import MethodMiddleware
    from mcp.types import CallToolRequestParams, CallToolResult, Result, TextContent

__all__ = ["Keystate"]

_RUNS_KEPT = 10_000
"""A run that is called again after it was dropped only has its records read anew."""


class Keystate(MethodMiddleware):
    """Reports each call of a tool to its caller's run. A server has no model, so advice goes into the result."""

    def __init__(
        self,
        scope: str | None = None,
        *,
        client: Client | AsyncClient | None = None,
        effects: Mapping[str, str] | None = None,
        wait: Duration | None = 0,
    ) -> None:
        """Without a `scope`, a caller names that too, as `keystate/scope`."""
        self._scope = scope
        self._join = lru_cache(_RUNS_KEPT)((client or AsyncClient()).join)
        self._supervisor = Supervisor(None, effects, None, wait)

    async def on_call_tool(self, ctx: Any, params: CallToolRequestParams, call_next: Any) -> Result:
        result: Result
        run = self._run_of(params.meta or {})
        if not run and params.name in self._supervisor.effects:
            # Or any caller could pass by the gate, by leaving its run out.
            return _error(refusal_text(Refused(f"{params.name} needs its run in `_meta`, as {self._keys()}")))
        if not run:
            self._supervisor.warn(f"A tool was called without {self._keys()} in `_meta`, so it is not supervised")
            return cast(Result, await call_next(ctx, params))
        with inside(run):
            try:
                call = await self._supervisor.before_tool(None, params.name, params.arguments or {}, ON_LOOP)
            except (Aborted, Refused) as stop:
                return _error(str(stop))
            assert call
            result = _reply(call.answer) if call.answer else await self._call(call, call_next(ctx, params))
            return await self._with_advice(run, result) if isinstance(result, CallToolResult) else result

    async def _call(self, call: ToolCall, pending: Any) -> Result:
        begin_call(call)
        try:
            result: Result = await pending
        except BaseException as error:
            await call.raised(error)
            raise
        if isinstance(result, CallToolResult):
            # A repeat must fit the tool's output schema, so the receipt keeps the shape that was sent.
            await call.returned(read_result(result), result.structured_content)
        else:
            await call.raised(_InputRequired())
        return result

    async def _with_advice(self, run: BaseRun, result: CallToolResult) -> CallToolResult:
        # The tool has run, so its result goes out even if that has paused the run. The next call waits.
        await run._channel.session.follower.look(run._channel, ON_LOOP, BEFORE_MODEL)
        turn = self._supervisor.turn(run, None, run.agent)
        turn.heard()
        if turn.advice:
            result.content.append(TextContent(type="text", text=turn.advice))
        if run.mode != "normal":
            result.meta = {**(result.meta or {}), "keystate/mode": run.mode}
        return result

    def _run_of(self, meta: Mapping[str, Any]) -> BaseRun | None:
        scope, run, agent = (
            self._scope or meta.get("keystate/scope"),
            meta.get("keystate/run"),
            meta.get("keystate/agent"),
        )
        if not (scope and isinstance(scope, str) and run != "" and isinstance(run, str | int)):
            return None
        return self._join(scope, str(run), agent=agent if isinstance(agent, str) else None)

    def _keys(self) -> str:
        return "`keystate/run`" if self._scope else "`keystate/scope` and `keystate/run`"


class _InputRequired(BaseException):
    """The tool has asked its caller for input, and will be called again with it. That is no step yet."""


def _reply(answer: Answer) -> CallToolResult:
    if answer.refusal:
        return _error(answer.refusal)
    receipt = answer.receipt
    structured = receipt if isinstance(receipt, dict) else {"result": receipt}
    text = as_text(structured["result"] if structured.keys() == {"result"} else receipt)
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=structured)


def _error(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)
