"""The model calls on one WebSocket, each answered as a request of its own."""

import asyncio
from collections.abc import Awaitable, Callable

from replay.playback.websocket import Utterance
from replay.runner.proxy.server.channels import Answer
from replay.traffic.codecs.openai_responses_socket import Call, as_events, call_in
from replay.traffic.exchange import Message
from replay.traffic.http import Request, Response


class SocketCalls:
    def __init__(
        self,
        handshake: Request,
        respond: Callable[[Request], Answer | Awaitable[Answer]],
        sleep: Callable[[float], Awaitable[None]],
        say: Callable[[Utterance], None],
        done: Callable[[asyncio.Task[None]], None],
    ) -> None:
        """`done` is given each call's task as it ends."""
        self._handshake, self._respond, self._sleep = handshake, respond, sleep
        self._say, self._done = say, done
        self._lanes: dict[str, asyncio.Lock] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def takes(self, message: Message) -> bool:
        if call := call_in(self._handshake, message):
            task = asyncio.create_task(self._answer(call))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(self._done)
        return call is not None

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, call: Call) -> None:
        async with self._lanes.setdefault(call.lane, asyncio.Lock()):
            coming = self._respond(call.request)
            response = await coming if isinstance(coming, Awaitable) else coming
            assert isinstance(response, Response)
            events = as_events(response, call.lane)
            for message in events.messages:
                if message.delay > 0:
                    await self._sleep(message.delay)
                if message.data:
                    self._say(Utterance((Message(False, message.data),)))
            self._say(Utterance((), events.close, events.breaks))
