import asyncio
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from keystate.sdk.langchain import Keystate


class Scripted(BaseChatModel):
    script: Any
    model: str

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        reply = self.script.reply(messages)
        calls = [] if isinstance(reply, str) else [{"name": c.name, "args": c.arguments, "id": c.id} for c in reply]
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        message = AIMessage("" if calls else reply, tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


def model_of(script):
    return Scripted(script=script, model=script.name)


class Agent:
    def __init__(self, script, tools=(), models=None, needs_approval=None, supervised=True, **options):
        keystate = Keystate(models={mode: model_of(each) for mode, each in (models or {}).items()}, **options)
        review = [HumanInTheLoopMiddleware({needs_approval: True})] if needs_approval else []
        self.agent = create_agent(
            model_of(script),
            tools,
            name="writer",
            middleware=[keystate, *review] if supervised else review,
            checkpointer=InMemorySaver() if review else None,
        )

    def _arguments(self):
        self.config = {"configurable": {"thread_id": uuid4().hex}}
        return {"messages": ["Help"]}, self.config

    def ask(self, how):
        if how == "async":
            return asyncio.run(self.ask_async())
        if how == "sync":
            return self.agent.invoke(*self._arguments())["messages"][-1].text
        chunks = self.agent.stream(*self._arguments(), stream_mode=["messages", "values"])
        return [chunk for mode, chunk in chunks if mode == "values"][-1]["messages"][-1].text

    async def ask_async(self):
        return (await self.agent.ainvoke(*self._arguments()))["messages"][-1].text

    def approve(self):
        return self.agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), self.config)["messages"][-1].text
