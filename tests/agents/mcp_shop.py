"""A shop on the real MCP SDK. Serves stdio or, with `http`, each HTTP transport on a printed port."""

import asyncio
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel


class Consent(BaseModel):
    given: bool


def shop():
    server = MCPServer("shop", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def order(order_id: str, ctx: Context) -> dict[str, str | int]:
        await ctx.report_progress(1, 2)
        return {"id": order_id, "total": 49}

    @server.tool()
    def refund(order_id: str, amount: int) -> str:
        return f"refunded {amount} for {order_id}"

    @server.tool()
    async def confirm(ctx: Context) -> str:
        return " ".join([(await ctx.elicit(question, Consent)).action for question in ("Sure?", "Really?")])

    return server


async def serve_http():
    import uvicorn

    events, plain = shop(), shop()
    apps = {
        "/mcp": events.streamable_http_app(),
        "/json": plain.streamable_http_app(streamable_http_path="/json", json_response=True),
    }
    older = shop().sse_app()

    async def app(scope, receive, send):
        await apps.get(scope["path"], older)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    async with events.session_manager.run(), plain.session_manager.run():
        await uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="critical")).serve([listener])


if __name__ == "__main__":
    if sys.argv[1] == "http":
        asyncio.run(serve_http())
    else:
        with Path(sys.argv[1]).open("a") as starts:
            starts.write("started\n")
        shop().run()
