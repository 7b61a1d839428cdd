import asyncio
from typing import Any
from uuid import uuid4

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.genai import types

from keystate.sdk.adk import Keystate


class Scripted(BaseLlm):
    script: Any

    async def generate_content_async(self, llm_request, stream=False):
        reply = self.script.reply([content.model_dump(exclude_none=True) for content in llm_request.contents])
        if isinstance(reply, str):
            parts = [types.Part(text=reply)]
            if stream:
                yield LlmResponse(content=types.ModelContent(reply[:1]), partial=True)
        else:
            parts = [types.Part.from_function_call(name=each.name, args=each.arguments) for each in reply]
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=10, candidates_token_count=2)
        yield LlmResponse(content=types.Content(role="model", parts=parts), usage_metadata=usage)


def model_of(script):
    return Scripted(model=script.name, script=script)


class Agent:
    def __init__(self, script, tools=(), models=None, needs_approval=None, supervised=True, team=(), **options):
        keystate = Keystate(models={mode: model_of(each) for mode, each in (models or {}).items()}, **options)
        tools = [FunctionTool(tool, require_confirmation=tool.__name__ == needs_approval) for tool in tools]
        agent = LlmAgent(name="writer", model=model_of(script), tools=tools, sub_agents=list(team))
        app = App(name="shop", root_agent=agent, plugins=[keystate] if supervised else [])
        self.runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)

    def _arguments(self):
        self.session = {"user_id": "u", "session_id": uuid4().hex}
        return self.session | {"new_message": types.UserContent("Help")}

    def ask(self, how):
        if how == "sync":
            return self._text(self.runner.run(**self._arguments()))
        return asyncio.run(self.ask_async(StreamingMode.SSE if how == "stream" else StreamingMode.NONE))

    async def ask_async(self, mode=StreamingMode.NONE):
        events = self.runner.run_async(**self._arguments(), run_config=RunConfig(streaming_mode=mode))
        return self._text([event async for event in events])

    def _text(self, events):
        self.events = list(events)
        return self.events[-1].content.parts[0].text

    def approve(self):
        asked = [each for event in self.events for each in event.get_function_calls()][-1]
        answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
        message = types.UserContent(types.Part(function_response=answer))
        return self._text(self.runner.run(**self.session, new_message=message))
