"""What providers keep for the agent: Anthropic's threads, and OpenAI's conversations and background work."""

import json
from dataclasses import replace

from replay.demo.server import Reply
from tests.support.anthropic_format import anthropic_message
from tests.support.responses_format import Responses

CONVERSATION = "conv_68a1f0c2d4e881909a3b"


def with_body(request, asked):
    return replace(request, body=json.dumps(asked).encode())


class Threads:
    def __init__(self):
        self.stored = {}

    def __call__(self, script, request):
        asked = request.json()
        messages = [*self.stored.get(asked["thread"].get("previous_message_id"), ()), *asked["messages"]]
        reply = anthropic_message(script, with_body(request, {**asked, "messages": messages}))
        said = json.loads(reply.body)
        self.stored[said["id"]] = [*messages, {"role": "assistant", "content": said["content"]}]
        return reply


class KeptResponses:
    """A response that is made in the background is ready at the second fetch."""

    def __init__(self):
        self.responses, self.latest, self.fetches = Responses(), None, {}

    def __call__(self, script, request):
        asked = request.json()
        if asked.get("conversation"):
            request = with_body(request, {**asked, "previous_response_id": self.latest})
        whole = json.loads(self.responses(script, request).body)
        self.latest = whole["id"]
        if not asked.get("background"):
            return Reply.of_json(whole)
        begun = {**whole, "background": True, "output": [], "usage": None}
        self.fetches[whole["id"]] = [{**whole, "background": True}, {**begun, "status": "in_progress"}]
        return Reply.of_json({**begun, "status": "queued"})

    def fetch(self, request):
        states = self.fetches[request.path.rpartition("/")[2]]
        return Reply.of_json(states.pop() if states[1:] else states[0])

    def open_conversation(self, request):
        self.latest = None
        return Reply.of_json({"id": CONVERSATION, "object": "conversation", "created_at": 1, "metadata": {}})
