"""The scripted model is the server's caller here."""

import asyncio

from mcp import Client
from mcp.server import MCPServer

from keystate import current_run
from keystate.sdk.mcp import Keystate


class Agent:
    def __init__(self, script, tools=(), supervised=True, **options):
        self.script = script
        self.server = MCPServer("shop", middleware=[Keystate(wait=None, **options)] if supervised else [])
        for tool in tools:
            self.server.add_tool(tool)

    def ask(self, how):
        return asyncio.run(self.ask_async())

    async def ask_async(self):
        run, history = current_run(), []
        meta = {"keystate/scope": run.scope, "keystate/run": run.id, "keystate/agent": "writer"} if run else None
        async with Client(self.server) as client:
            while not isinstance(reply := self.script.reply(history), str):
                for each in reply:
                    history.append(await client.call_tool(each.name, each.arguments, meta=meta))
        return reply
