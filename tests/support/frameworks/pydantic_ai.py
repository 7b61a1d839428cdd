import asyncio
import json

import pydantic_ai
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from keystate.sdk.pydantic_ai import Keystate


class Overloaded(pydantic_ai.ModelAPIError, ConnectionError):
    """Providers' errors reach an agent as a `ModelAPIError`."""


def model_of(script):
    async def respond(messages, info):
        reply = script.reply(messages)
        parts = [TextPart(reply)] if isinstance(reply, str) else [ToolCallPart(*each) for each in reply]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=10, output_tokens=2))

    async def stream(messages, info):
        try:
            reply = script.reply(messages)
        except ConnectionError as error:
            raise Overloaded(script.name, str(error)) from None
        if isinstance(reply, str):
            yield reply
        else:
            yield {i: DeltaToolCall(c.name, json.dumps(c.arguments), tool_call_id=c.id) for i, c in enumerate(reply)}

    return FunctionModel(respond, stream_function=stream, model_name=script.name)


class Agent:
    def __init__(self, script, tools=(), models=None, needs_approval=None, supervised=True, **options):
        keystate = Keystate(models={mode: model_of(each) for mode, each in (models or {}).items()}, **options)
        self.agent = pydantic_ai.Agent(
            model_of(script),
            name="writer",
            tools=[pydantic_ai.Tool(tool, requires_approval=tool.__name__ == needs_approval) for tool in tools],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[keystate] if supervised else [],
        )

    def ask(self, how):
        if how == "sync":
            self.result = self.agent.run_sync("Help")
            return self.result.output
        return asyncio.run(self.ask_async() if how == "async" else self._stream())

    async def ask_async(self):
        self.result = await self.agent.run("Help")
        return self.result.output

    async def _stream(self):
        async with self.agent.run_stream("Help") as self.result:
            self.output = await self.result.get_output()
            return self.output

    def approve(self):
        calls = (getattr(self.result, "output", None) or self.output).approvals
        results = pydantic_ai.DeferredToolResults(approvals={each.tool_call_id: True for each in calls})
        resumed = self.agent.run(message_history=self.result.all_messages(), deferred_tool_results=results)
        return asyncio.run(resumed).output
