"""The scripted model: it gives a task's answers in order, cut into pieces of about a token."""

import json
import re
from dataclasses import dataclass

from tests.support.upstream import Call, Turn, Upstream, say

PORT = 8642
"""Every box has a network of its own, so one port serves all, and a cassette fits any box."""
URL = f"https://127.0.0.1:{PORT}"

_TOKEN = re.compile(r"\d+|\s?[A-Za-z_]+|\\.|\s+|[^\w\s\\]+|.")


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tool: str = ""
    arguments: dict | None = None
    writes: bool = False
    """Acting on it changes the project."""

    def turn(self, number):
        fragments = tuple(_TOKEN.findall(json.dumps(self.arguments)))
        calls = (Call(f"step{number}", self.tool, fragments),) if self.tool else ()
        return Turn(tuple(_TOKEN.findall(self.text)), calls)


class Model(Upstream):
    def __init__(self, answers, title="", title_prompt=""):
        self.unsaid = [answer.turn(number) for number, answer in enumerate(answers, 1)]
        self.title, self.title_prompt = title, title_prompt
        super().__init__()

    def speak(self, pattern, model_format):
        self.routes[pattern] = lambda request: model_format(lambda *_: self._next(request), request)

    def _next(self, request):
        asked = request.json()
        wants_title = self.title and not asked.get("tools") and self.title_prompt in json.dumps(asked)
        return say(self.title) if wants_title else self.unsaid.pop(0)

    def server_bind(self):
        self.server_address = ("127.0.0.1", PORT)
        super().server_bind()
