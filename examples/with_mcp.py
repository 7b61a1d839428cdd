"""A server has no model. Here its caller follows the script, in the same process."""

import asyncio

import mcp
from mcp.server import MCPServer
from shop import CALLS, REPLY, find_order, refund

from keystate import AsyncClient
from keystate.sdk.mcp import Keystate

server = MCPServer("shop", middleware=[Keystate("support", effects={"refund": "payment"})])
server.add_tool(find_order)
server.add_tool(refund)


async def main():
    async with AsyncClient().start("support") as run, mcp.Client(server) as tools:
        for name, arguments in CALLS:
            result = await tools.call_tool(name, arguments, meta={"keystate/run": run.id})
            print(name, result.structured_content)
        print(REPLY)


asyncio.run(main())
