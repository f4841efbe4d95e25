"""Refunds one order on each MCP server named, with the real SDK: `MODE=URL`, or `MODE=` and a JSON command.

With CHATTY set it also pings, which shifts its request ids.
"""

import asyncio
import json
import os
import sys
import warnings

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client


def transport(address):
    if address.startswith("["):
        command, *arguments = json.loads(address)
        return StdioServerParameters(command=command, args=arguments)
    return sse_client(address) if address.endswith("/sse") else address


async def refund(order_id, mode, address):
    progress = []

    async def note(done, total, message):
        progress.append(done)

    async with Client(transport(address), mode=mode) as client:
        if os.environ.get("CHATTY") and mode == "legacy":
            with warnings.catch_warnings(action="ignore"):
                await client.send_ping()
        await client.list_tools()
        try:
            order = await client.call_tool("order", {"order_id": order_id}, progress_callback=note)
            total = order.structured_content["total"]
            assert json.loads(order.content[0].text)["total"] == total
            receipt = await client.call_tool("refund", {"order_id": order_id, "amount": total})
        except MCPError as error:
            print(f"{order_id}: {error.code} {error.message}")
            return
        print(f"{order_id}: {receipt.content[0].text}, progress {progress}")


async def confirm(address):
    async def consent(context, question):
        # A person takes a moment, in which a reply that did not wait would overtake the answer.
        await asyncio.sleep(0.05)
        print(question.message, end=" ")
        return types.ElicitResult(action="accept", content={"given": True})

    async with Client(transport(address), mode="legacy", elicitation_callback=consent) as client:
        print((await client.call_tool("confirm", {})).content[0].text)


async def main():
    for number, word in enumerate(sys.argv[1:], 1):
        mode, address = word.split("=", 1)
        await (confirm(address) if mode == "confirm" else refund(f"A-{number}", mode, address))


if __name__ == "__main__":
    asyncio.run(main())
