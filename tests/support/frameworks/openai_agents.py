import asyncio

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

from keystate.sdk.openai_agents import Keystate

agents.set_tracing_disabled(True)  # It would send traces to OpenAI.


class Scripted(agents.Model):
    def __init__(self, script):
        self.script, self.model = script, script.name

    def _next(self, request):
        reply = self.script.reply(request)
        if isinstance(reply, str):
            output = [assistant_message(reply)]
        else:
            output = [function_call(each.name, each.arguments, call_id=each.id) for each in reply]
        return ScriptedModel([output], default_usage=agents.Usage(requests=1, input_tokens=10, output_tokens=2))

    async def get_response(self, **request):
        return await self._next(request["input"]).get_response(**request)

    async def stream_response(self, **request):
        async for event in self._next(request["input"]).stream_response(**request):
            yield event


class Agent:
    def __init__(self, script, tools=(), models=None, needs_approval=None, supervised=True, **options):
        keystate = Keystate(models={mode: Scripted(each) for mode, each in (models or {}).items()}, **options)
        tools = [agents.function_tool(tool, needs_approval=tool.__name__ == needs_approval) for tool in tools]
        self.agent = agents.Agent(name="writer", model=Scripted(script), tools=tools)
        config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
        self.options = {"hooks": keystate, "run_config": keystate.run_config(config)} if supervised else {}
        self.options["max_turns"] = None

    def ask(self, how):
        if how == "sync":
            self.result = agents.Runner.run_sync(self.agent, "Help", **self.options)
            return self.result.final_output
        return asyncio.run(self.ask_async() if how == "async" else self._stream())

    async def ask_async(self):
        self.result = await agents.Runner.run(self.agent, "Help", **self.options)
        return self.result.final_output

    async def _stream(self):
        self.result = agents.Runner.run_streamed(self.agent, "Help", **self.options)
        async for _ in self.result.stream_events():
            pass
        return self.result.final_output

    def approve(self):
        state = self.result.to_state()
        for each in self.result.interruptions:
            state.approve(each)
        return asyncio.run(agents.Runner.run(self.agent, state, **self.options)).final_output
