from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from shop import CALLS, MODEL, REPLY, REQUEST, find_order, refund

from keystate import Client
from keystate.sdk.pydantic_ai import Keystate

script = iter([*(ToolCallPart(name, arguments) for name, arguments in CALLS), TextPart(REPLY)])
model = MODEL or FunctionModel(lambda messages, info: ModelResponse([next(script)]))

agent = Agent(model, tools=[find_order, refund], capabilities=[Keystate(effects={"refund": "payment"})])

with Client().start("support"):
    print(agent.run_sync(REQUEST).output)
