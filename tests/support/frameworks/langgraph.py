"""A `create_agent` with the middleware, under `Supervised` as well."""

from keystate.sdk.langgraph import Supervised
from tests.support.frameworks import langchain


class Agent(langchain.Agent):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.agent = Supervised(self.agent, agents={"model": "writer", "tools": "writer"})
