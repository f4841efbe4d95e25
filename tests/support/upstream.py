"""A scripted model and shop on loopback: the demo's, with HTTPS and more formats.

    with Upstream() as upstream:
        upstream.routes["GET /ping"] = lambda request: Reply.of_json({"ok": True})
        upstream.speak("POST */responses", my_format)

A format is a function `(script, request) -> Reply`: it reads the task and the tool results from the
request, calls `script(task, results)`, and writes the `Turn` that it gets. None uses Replay's codecs.
"""

import ssl
import sys
from functools import partial

from replay.demo import script as scripts
from replay.demo import shop
from replay.demo.chat import chat_completion
from replay.demo.script import Call, ToolResult, Turn, ask_for, say
from replay.demo.server import Reply, Request, Server
from replay.demo.shop import CUSTOMER, OTHER_CUSTOMER
from tests.support import certificates
from tests.support.anthropic_format import anthropic_message
from tests.support.bedrock_format import bedrock_converse
from tests.support.gemini_format import gemini_content
from tests.support.ollama_format import ollama_chat
from tests.support.responses_format import Responses
from tests.support.turns_format import help_desk, turn_by_turn

__all__ = [
    "ANSWER",
    "API_KEY",
    "CUSTOMER",
    "OTHER_CUSTOMER",
    "REFUND",
    "Call",
    "Reply",
    "Request",
    "ToolResult",
    "Turn",
    "Upstream",
    "ask_for",
    "say",
]

API_KEY = "sk-demo-0123456789abcdefghijklmn"
REFUND = {"order_id": "A-1001", "customer_id": CUSTOMER, "amount": 49}
ANSWER = "I have refunded $49 for order A-1001. The money will reach your card within five days."


class Upstream(Server):
    """Has `url`, `port`, `ca` (a PEM file), `routes`, and `requests`, the log of all that it was sent."""

    def __init__(self, *, tls=True, script=scripts.refund):
        super().__init__(shop.ROUTES)
        self._tls = certificates.server_context() if tls else None
        self.url = self.url.replace("http:", "https:") if tls else self.url
        self.ca = certificates.ca_file()
        self.script = script
        self.routes["POST /tickets"] = lambda request: Reply.of_json({"id": "T-1", "status": "open"}, 201)
        self.speak("POST */chat/completions", chat_completion)
        self.speak("POST */v1/messages", anthropic_message)
        self.speak("POST */responses", Responses())
        self.speak("POST */models/*:*[gG]enerateContent", gemini_content)
        self.speak("POST /model/*/converse*", bedrock_converse)
        self.speak("POST /api/chat", ollama_chat)

    def get_request(self):
        connection, address = super().get_request()
        if self._tls:
            # The handshake then happens on the connection's own thread, where a slow client blocks nobody.
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ssl.SSLError):
            super().handle_error(request, client_address)

    def speak(self, pattern, model_format):
        self.routes[pattern] = partial(model_format, lambda task, results: self.script(task, results))

    def hold_conversations(self):
        """Makes the chat format answer each of the user's messages, not only the first, as a help desk."""
        self.script = help_desk
        self.speak("POST */chat/completions", turn_by_turn)

    @property
    def refunds(self):
        return [request.json() for request in self.requests if request.path == "/refunds"]
