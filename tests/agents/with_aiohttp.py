"""The refund agent on aiohttp, which by default pays no heed to proxy variables."""

import asyncio

import aiohttp
from bare_chat import conversation, next_request, opening
from shop_tools import parser_for


async def main(options):
    messages = opening(options.task)
    steps, lines = conversation(messages), None
    async with aiohttp.ClientSession(options.url) as session:
        while request := next_request(steps, lines):
            method, path, body = request
            async with session.request(method, path, json=body) as response:
                lines = [line async for line in response.content]
    print(messages[-1]["content"])


if __name__ == "__main__":
    asyncio.run(main(parser_for(__doc__).parse_args()))
