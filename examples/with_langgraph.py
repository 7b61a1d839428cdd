from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph
from shop import MODEL, REPLY, REQUEST, refund

from keystate import Client, current_run
from keystate.sdk.langgraph import Supervised

if MODEL:
    from langchain.chat_models import init_chat_model
model = init_chat_model(MODEL) if MODEL else FakeListChatModel(responses=[REPLY])


def pay(state):
    with current_run().effect("payment", "refund-A-17", {"order": "A-17", "amount": 40}) as effect:
        effect.confirm(refund(**effect.intent))
    return {"messages": [f"The refund is made: {effect.receipt}. Tell the customer."]}


def reply(state):
    return {"messages": [model.invoke(state["messages"])]}


graph = Supervised(StateGraph(MessagesState).add_sequence([pay, reply]).add_edge(START, "pay").compile())

with Client().start("support"):
    print(graph.invoke({"messages": [REQUEST]})["messages"][-1].text)
