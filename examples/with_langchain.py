from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from shop import CALLS, MODEL, REPLY, REQUEST, find_order, refund

from keystate import Client
from keystate.sdk.langchain import Keystate


class Scripted(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


script = [
    AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(n)}]) for n, (name, args) in enumerate(CALLS)
]
model = MODEL or Scripted(responses=[*script, AIMessage(REPLY)])

agent = create_agent(model, [find_order, refund], middleware=[Keystate(effects={"refund": "payment"})])

with Client().start("support"):
    print(agent.invoke({"messages": [REQUEST]})["messages"][-1].text)
