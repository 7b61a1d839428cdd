from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai.types import ModelContent, Part, UserContent
from shop import CALLS, MODEL, REPLY, REQUEST, find_order, refund

from keystate import Client
from keystate.sdk.adk import Keystate

script = iter([*(Part.from_function_call(name=name, args=arguments) for name, arguments in CALLS), Part(text=REPLY)])


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=ModelContent(next(script)))


agent = LlmAgent(name="support", model=MODEL or Scripted(model="scripted"), tools=[find_order, refund])
app = App(name="shop", root_agent=agent, plugins=[Keystate(effects={"refund": "payment"})])
runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)

with Client().start("support"):
    *_, last = runner.run(user_id="customer", session_id="1", new_message=UserContent(REQUEST))
    print(last.content.parts[0].text)
