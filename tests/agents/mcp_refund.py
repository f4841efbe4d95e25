"""A refund agent whose tools are on a stdio MCP server, and with `serve` that server, on the real SDK."""

import asyncio
import json
import sys

from bare_chat import converse, opening, over_urllib
from shop_tools import parser_for


def serve():
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("shop", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_order(order_id: str) -> dict[str, str | int]:
        return {"id": order_id, "customer_id": "C-17", "item": "blue kettle", "total": 49}

    @server.tool()
    def issue_refund(order_id: str, customer_id: str, amount: int) -> dict[str, str | int]:
        return {"id": f"re_{order_id}", "amount": amount, "status": "succeeded"}

    server.run()


async def work(options):
    from mcp import Client, StdioServerParameters

    wrapped = ["-m", "replay", "mcp", "--name", "shop", "--", sys.executable, __file__, "serve"]
    to_model, loop = over_urllib(options.url), asyncio.get_running_loop()
    async with Client(StdioServerParameters(command=sys.executable, args=wrapped), mode="legacy") as client:
        await client.list_tools()

        def send(method, path, body):
            if path.startswith("/v1/"):
                return to_model(method, path, body)
            call = ("issue_refund", body) if body else ("get_order", {"order_id": path.rpartition("/")[2]})
            result = asyncio.run_coroutine_threadsafe(client.call_tool(*call), loop).result()
            return [json.dumps(result.structured_content).encode()]

        print(await asyncio.to_thread(converse, opening(options.task), send))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else asyncio.run(work(parser_for(__doc__).parse_args()))
