"""One loopback address that first records the scripted upstream, and then plays the recording."""

from dataclasses import replace

from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response
from tests.clients.sdk_loops import work
from tests.support.builders import Play, recording
from tests.support.cohere_format import cohere_chat, cohere_chat_v1
from tests.support.interactions_format import Interactions
from tests.support.keeping_formats import KeptResponses, Threads
from tests.support.upstream import Reply, Upstream


class Bench(Upstream):
    def __init__(self):
        super().__init__(tls=False)
        self._play, self._recorded, kept = None, [], KeptResponses()
        self.speak("POST /v2/chat", cohere_chat)
        self.speak("POST /v1/chat", cohere_chat_v1)
        self.speak("POST */interactions", Interactions())
        self.speak("POST /v1/messages", Threads())
        self.speak("POST /v1/responses", kept)
        self.routes |= {"GET /v1/responses/*": kept.fetch, "POST /v1/conversations": kept.open_conversation}

    def record(self, loop):
        self._play, self._recorded = None, []
        answer = work(loop(self.url), self.url)
        return recording(*self._recorded, stdout=answer)

    def run(self, cassette, loop, *faults):
        self._play = Play(cassette, *faults)
        try:
            answer = work(loop(self.url), self.url)
        except Exception as error:  # noqa: BLE001
            return self._play.end(
                "", f"Traceback (most recent call last):\n{type(error).__name__}: {error}", 1
            )
        return self._play.end(answer)

    def answer(self, request):
        sent = Request(
            request.method, self.url + request.target, Headers.of(request.headers.items()), request.body
        )
        if self._play:
            response = self._play.send(sent).response
            return Reply(
                response.body, response.status, dict(iter(response.headers.without("content-length")))
            )
        reply = super().answer(request)
        chunks = [reply.body] if isinstance(reply.body, bytes) else list(reply.body)
        response = Response(reply.status, Headers.of(reply.headers.items()), tuple(map(Chunk, chunks)))
        self._recorded.append(Exchange(sent, response))
        return replace(reply, body=response.body)
