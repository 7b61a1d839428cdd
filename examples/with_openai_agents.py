from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from shop import CALLS, MODEL, REPLY, REQUEST, find_order, refund

from keystate import Client
from keystate.sdk.openai_agents import Keystate

set_tracing_disabled(True)  # Or the framework sends traces to OpenAI.
script = [[function_call(name, arguments, call_id=str(n))] for n, (name, arguments) in enumerate(CALLS)]
model = MODEL or ScriptedModel([*script, [assistant_message(REPLY)]])

agent = Agent(name="support", model=model, tools=[function_tool(find_order), function_tool(refund)])
keystate = Keystate(effects={"refund": "payment"})

with Client().start("support"):
    print(Runner.run_sync(agent, REQUEST, hooks=keystate, run_config=keystate.run_config()).final_output)
