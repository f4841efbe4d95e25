"""One WebSocket, replayed: each server message follows the client messages that preceded it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from replay.cassette.redact.redactor import Redactor
from replay.playback.canonical import arguments_meaning
from replay.playback.differences import differences
from replay.playback.matcher import Matcher
from replay.traffic.codecs.websocket import close_of
from replay.traffic.exchange import Difference, Exchange, Label, Message
from replay.traffic.http import Ending, Request
from replay.traffic.jsonvalue import Json, brief, parse

_MOST_OVERTAKEN = 64


@dataclass(frozen=True, slots=True)
class Utterance:
    """What the server does next."""

    messages: tuple[Message, ...] = ()
    close: tuple[int, str] | None = None
    breaks: bool = False


class Dialogue:
    def __init__(
        self, recorded: Exchange, asked: Exchange, number: int, matcher: Matcher, redactor: Redactor
    ):
        """`recorded` holds the script; `asked` is exchange `number` of this run."""
        self.messages: list[Message] = []
        self.differences: tuple[Difference, ...] = ()
        """Set once the client has said something that the recording lacks."""
        self.is_scripted = any(message.from_client for message in recorded.messages)
        """If not, any model calls that the socket carried are exchanges of their own."""
        self._script = deque(recorded.messages)
        self._last = Utterance(
            (), close_of(recorded.response.headers), recorded.response.ending is Ending.RESET
        )
        self._asked, self._number = replace(asked, request=Request("GET", "")), number
        self._matcher, self._redactor = matcher, redactor
        self._masks = matcher.baseline.masks

    def opening(self, now: float) -> Utterance:
        said = []
        while self._script and not self._script[0].from_client:
            said.append(replace(self._with_run_ids(self._script.popleft()), at=now - self._asked.started))
        self.messages += said
        return Utterance(tuple(said)) if self._script else replace(self._last, messages=tuple(said))

    def hear(self, message: Message, now: float) -> Utterance:
        if self.differences:
            return Utterance()
        message = self._redactor.exchange(replace(self._asked, messages=(message,))).messages[0]
        self.messages.append(replace(message, at=now - self._asked.started))
        after = self._meaning(message)
        # Tasks that send at once do so in any order.
        for index, expected in zip(range(_MOST_OVERTAKEN), self._script, strict=False):
            if not expected.from_client:
                break
            if self._matcher.same(before := self._meaning(expected), after):
                self._bind(before, after)
                del self._script[index]
                return self.opening(now)
        self.differences = tuple(self._differences(after))
        return Utterance()

    def added_to(self, handshake: Exchange) -> Exchange:
        served = handshake.served
        if served and self.differences:
            served = replace(served, label=Label.MISS, differences=self.differences)
        return replace(handshake, messages=tuple(self.messages), served=served)

    def _meaning(self, message: Message) -> Json:
        if not message.is_text:
            return {"bytes": message.data.hex()}
        text = message.data.decode("utf-8", "replace")
        return arguments_meaning(parse(text, text), self._masks)

    def _bind(self, before: Json, after: Json) -> None:
        old, new = (self._masks.of_value(each).values for each in (before, after))
        self._matcher.bindings.bind(old, new)
        self._matcher.bindings.run.sent(new, self._number)

    def _differences(self, after: Json) -> Iterable[Difference]:
        name = f"message {len(self.messages)}"
        if not self._script:
            return [Difference(name, None, brief(after, 200))]
        before = self._meaning(self._script[0])
        found = differences({"message": before}, {"message": after}, self._matcher.same)
        named = [replace(each, path=name + each.path.removeprefix("message")) for each in found]
        return named or [Difference(name, brief(before, 200), brief(after, 200))]

    def _with_run_ids(self, message: Message) -> Message:
        if not message.is_text:
            return message
        data, bindings = message.data, self._matcher.bindings
        for value in self._masks.of_text(data.decode("utf-8", "replace")).values:
            if value.text in bindings.renamed:
                data = data.replace(value.text.encode(), bindings.renamed[value.text].encode())
            else:
                bindings.run.received([value])
        return replace(message, data=data)
