"""The two ways in which the refund agent waits: blocking, and on an event loop."""

import asyncio
import time

import httpx2


class BlockingIO:
    is_async = False

    def __init__(self, url, timeout):
        self.shop = httpx2.Client(base_url=url, timeout=timeout)

    async def result(self, returned):
        return returned

    async def items(self, stream):
        return list(stream)

    async def each(self, steps):
        return [await step for step in steps]

    async def sleep(self, seconds):
        time.sleep(seconds)

    async def close(self):
        self.shop.close()


class AsyncIO:
    is_async = True

    def __init__(self, url, timeout):
        self.shop = httpx2.AsyncClient(base_url=url, timeout=timeout)

    async def result(self, returned):
        return await returned

    async def items(self, stream):
        return [item async for item in stream]

    async def each(self, steps):
        return await asyncio.gather(*steps)

    async def sleep(self, seconds):
        await asyncio.sleep(seconds)

    async def close(self):
        await self.shop.aclose()
