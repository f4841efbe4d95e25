"""Tells a service's conversations apart by what its requests carry. In doubt, it names none."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from heapq import nlargest
from typing import Protocol

from replay.trace.conversations import sessions
from replay.trace.conversations.history import History
from replay.trace.conversations.known import Asked, Index, Known, stems
from replay.trace.conversations.phrases import (
    Text,
    is_telling,
    latest,
    path_parts,
    phrase,
    phrases_in,
    sent_phrases,
    strongest,
)
from replay.trace.responses import names_id, response_lines, values_in
from replay.traffic.codecs.base import ModelCodec, ToolCodec
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.registry import codec_for
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request

_MOST_UNREAD, _MOST_LOOSE, _MOST_ROUTES = 64, 256, 10_000
_LATEST_STREAMS = 4


class Entry(Protocol):
    """A request, whose response may still be on its way."""

    @property
    def request(self) -> Request: ...
    @property
    def is_inbound(self) -> bool: ...
    @property
    def heard_at(self) -> float:
        """When the latest piece of the response's body came, on any one clock. 0 if none has."""

    def exchange(self) -> Exchange: ...


@dataclass(eq=False)
class _Loose[E: Entry]:
    """A tool request that belongs to no conversation so far."""

    entry: E
    rivals: set[Hashable]
    """The conversations whose calls it fitted equally well."""

    @cached_property
    def result(self) -> list[str]:
        return phrases_in(decode(self.entry.exchange()).result)


def _asks_model(request: Request) -> bool:
    return isinstance(codec_for(request), ModelCodec)


class Sorter[C: Hashable, E: Entry]:
    """`find` a request's conversation, `begin` it there or in none, and `end` it.

    Later traffic can settle what was in doubt. Then `claim` is told of a request that had no conversation,
    or `join` that its first argument is a part of its second.
    """

    def __init__(self, claim: Callable[[E, C], None], join: Callable[[C, C], None]) -> None:
        self._claim, self._join = claim, join
        self._known: dict[C, Known[C]] = {}
        self._index = Index[C]()
        self._unread: dict[C, deque[Callable[[], None]]] = {}
        """Nothing is parsed until some request needs finding, so traffic that is all named costs nothing."""
        self._under_way: dict[E, C] = {}
        self._opened: set[E] = set()
        self._loose: dict[E, _Loose[E]] = {}
        self._doubted: tuple[E, list[Known[C]]] | None = None
        self._ambient: set[tuple[str, ...]] = set()
        """Routes that the service has been seen to call while no client waited."""
        self._clock = 0

    def find(self, entry: E) -> C | None:
        candidates = self.candidates(entry)
        if not candidates and not entry.is_inbound:
            candidates = [each.owner for each in self._alone(entry.request)]
        if len(candidates) == 1:
            return candidates[0]
        # A tool with no arguments carries nothing of its call, so only its result can show whose it is.
        bare = self._index.holders(*(("bare", each) for each in _route(entry.request)))
        self._doubted = entry, [self._known[each] for each in candidates] or bare
        return None

    def candidates(self, entry: E) -> list[C]:
        """The conversations to which its content points."""
        self._catch_up()
        found = self._candidates(entry)
        if not found and self._under_way:
            self._read_open(entry.is_inbound)
            found = self._candidates(entry)
        return [each.owner for each in found]

    @staticmethod
    def opens(entry: Entry) -> bool:
        """Whether a request that is in no conversation begins one."""
        return entry.is_inbound or _asks_model(entry.request)

    def begin(self, entry: E, conversation: C | None) -> None:
        rivals = self._doubted[1] if self._doubted and self._doubted[0] is entry else []
        self._clock += 1
        if conversation is None:
            self._loose[entry] = _Loose(entry, {each.owner for each in rivals})
            if len(self._loose) > _MOST_LOOSE:
                del self._loose[next(iter(self._loose))]
            return
        known = self._of(conversation)
        self._under_way[entry] = conversation
        known.visits += entry.is_inbound
        known.is_active |= not (entry.is_inbound and sessions.is_read(entry.request))
        if not entry.is_inbound and not known.visited:
            known.clients.update(*(each.clients for each in rivals))
        self._later(conversation, partial(self._read_request, entry, known, self._clock))

    def end(self, entry: E) -> None:
        self._opened.discard(entry)
        if (conversation := self._under_way.pop(entry, None)) is None:
            if loose := self._loose.get(entry):
                vars(loose).pop("result", None)
            return
        known = self._of(conversation)
        known.visits -= entry.is_inbound
        self._later(conversation, partial(self._read_response, entry, known))
        if self._doubted:
            # What it settles must be known before the conversation is closed.
            self._catch_up()

    def give_up(self, entry: E) -> None:
        """It can no longer be claimed."""
        self._loose.pop(entry, None)

    def forget(self, conversation: C) -> None:
        self._unread.pop(conversation, None)
        if known := self._known.pop(conversation, None):
            self._index.remove(known, *known.keys)

    def _of(self, conversation: C) -> Known[C]:
        return self._known.setdefault(conversation, Known(conversation))

    def _later(self, conversation: C, reading: Callable[[], None]) -> None:
        self._unread.setdefault(conversation, deque(maxlen=_MOST_UNREAD)).append(reading)
        if self._loose:
            self._catch_up()

    def _catch_up(self) -> None:
        while self._unread:
            for reading in self._unread.pop(next(iter(self._unread))):
                reading()

    def _candidates(self, entry: E) -> list[Known[C]]:
        request, codec = entry.request, codec_for(entry.request)
        if entry.is_inbound:
            return self._for_inbound(request)
        if isinstance(codec, ModelCodec):
            return self._for_model(History.of(codec.prompt(request)))
        return self._for_tool(request)

    def _for_inbound(self, request: Request) -> list[Known[C]]:
        found = self._index.holders(*(("id", each) for each in sessions.carried_ids(request)))
        if not found:
            # A client that keeps the history sends the last answer again, with its own question.
            said = set(sent_phrases(request))
            answered = self._index.holders(*(("answer", each) for each in said))
            found = [each for each in answered if (said & each.told.keys()) - {each.answer}]
        return [each for each in found if each.accepts(sessions.login_of(request))]

    def _for_model(self, history: History) -> list[Known[C]]:
        if again := self._index.holders(("failed", history.digest)):
            return _first_of_twins(again)
        continued, asked = self._continued(history), history.user_text()
        speakers = self._speakers(asked) if not history.has_results else []
        if len(continued) == 1 and len(speakers) == 1:
            return [self._next_turn(continued[0], speakers[0], asked)]
        if continued:
            return [each for each in speakers if each in continued] or continued
        whole = history.new_text()
        return speakers or self._speakers(whole) or self._delegators(whole) or self._carriers(asked)

    def _delegators(self, text: Text) -> list[Known[C]]:
        """Those whose model has handed this task to a sub-agent."""
        return strongest(
            {
                known: {each for call in known.waiting for each in call.sentences if each in text}
                for known in self._index.with_words_of(text)
            }
        )

    def _continued(self, history: History) -> list[Known[C]]:
        found: list[Known[C]] = []
        for key in history.keys_before():
            holders = self._index.holders(key)
            found = [each for each in holders if each in found or not found] or found
            if len(found) > 1 and key[0] == "history":
                found = _first_of_twins([each for each in found if ("used", key) not in each.keys] or found)
            if len(found) == 1:
                break
        return found

    def _speakers(self, text: Text) -> list[Known[C]]:
        """Those whose client has just said it. A word such as "yes" counts if it is all that was said."""
        return strongest(
            {
                known: {each for each in known.fresh if each in (text if is_telling(each) else text.phrases)}
                for known in self._index.with_words_of(text)
            }
        )

    def _next_turn(self, earlier: Known[C], speaker: Known[C], asked: Text) -> Known[C]:
        """The history is that of one conversation, and the new words are those of another's client."""
        if earlier is speaker or earlier.visits or max(speaker.fresh, key=len) not in asked:
            return earlier
        if speaker.prompted or not earlier.accepts(speaker.login):
            return speaker
        self._merge(speaker, earlier)
        return earlier

    def _for_tool(self, request: Request) -> list[Known[C]]:
        text = Text([*sent_phrases(request), *phrases_in(list(path_parts(request)))])
        route = _route(request)
        askers = {
            known: set[str]().union(*(each.found_in(text, route) for each in known.waiting))
            for known in self._index.with_words_of(text)
        }
        return strongest(askers) or self._carriers(text)

    def _carriers(self, text: Text) -> list[Known[C]]:
        """Those that were told something which it carries."""
        return strongest(
            {
                known: {each for each in known.told if each in text}
                for known in self._index.with_words_of(text)
            }
        )

    def _alone(self, request: Request) -> list[Known[C]]:
        """With one user and no other, what the service does while that user waits is done for them."""
        parts = (part for part in path_parts(request) if not any(map(str.isdigit, part)))
        route = (request.method, request.address.netloc, *parts)
        waited_for = {owner for entry, owner in self._under_way.items() if entry.is_inbound}
        if not waited_for and len(self._ambient) < _MOST_ROUTES:
            self._ambient.add(route)
        if len(waited_for) != 1 or route in self._ambient:
            return []
        known = self._of(waited_for.pop())
        return [] if any(each.is_active for each in self._known.values() if each is not known) else [known]

    def _read_request(self, entry: E, known: Known[C], moment: int) -> None:
        request, codec = entry.request, codec_for(entry.request)
        if entry.is_inbound:
            said = latest(sent_phrases(request))
            known.login, known.visited = sessions.login_of(request) or known.login, moment
            known.fresh = set(said) if said or not sessions.is_read(request) else known.fresh
            known.clients = {hash((known.login, request.headers.get("cookie"), request.url, *said))}
            self._index.add_words(known, said)
            self._index.tell(known, [*said, *phrases_in(list(path_parts(request)[1:]))])
            self._index.add(known, (("id", each) for each in sessions.chosen_ids(request)))
        elif isinstance(codec, ModelCodec):
            self._read_prompt(History.of(codec.prompt(request)), known, moment)

    def _read_prompt(self, history: History, known: Known[C], moment: int) -> None:
        text, keys = history.new_text(), history.keys_before()
        self._index.remove(known, ("failed", history.digest))
        self._index.add(known, (("used", key) for key in keys))
        self._claim_shown(text, known)
        if any(key in known.keys for key in keys):
            self._index.remove(known, *(("bare", stem) for each in known.waiting for stem in each.stems))
            known.waiting = []
        if not history.has_results or not known.prompted:
            known.prompted, known.question = moment, history.digest
            is_own = any(each in text for each in known.fresh)
            known.fresh, known.is_unheard = set() if is_own else known.fresh, not (is_own or known.visits)

    def _claim_shown(self, text: Text, known: Known[C]) -> None:
        """A response that stands whole in a conversation's prompt holds nothing of another's."""
        shown = [
            each
            for each in self._loose.values()
            if each.result
            and all(words in text for words in each.result)
            and (known.owner in each.rivals or (not each.rivals and any(map(is_telling, each.result))))
        ]
        by_result: dict[tuple[str, ...], list[_Loose[E]]] = {}
        for each in shown:
            by_result.setdefault(tuple(each.result), []).append(each)
        for first, *others in by_result.values():
            if all(_gist(each.entry.request) == _gist(first.entry.request) for each in others):
                del self._loose[first.entry]
                self._claim(first.entry, known.owner)

    def _read_open(self, is_inbound: bool) -> None:
        """A client goes on with an id from a stream's first event, and an agent at a stream's last."""
        begun = [each for each in self._under_way if each.is_inbound == is_inbound and each.heard_at]
        if is_inbound:
            for entry in (each for each in begun if each not in self._opened):
                self._opened.add(entry)
                ids = sessions.given_ids(entry.exchange())
                self._index.add(self._of(self._under_way[entry]), (("id", each) for each in ids))
            return
        for entry in nlargest(_LATEST_STREAMS, begun, key=lambda each: each.heard_at):
            if (decoded := decode(entry.exchange())).answer and decoded.turn.complete:
                self._read_response(entry, self._of(self._under_way[entry]))

    def _read_response(self, entry: E, known: Known[C]) -> None:
        exchange = entry.exchange()
        if entry.is_inbound:
            ids = list(sessions.given_ids(exchange))
            self._index.add(known, (("id", each) for each in ids))
            self._index.tell(known, map(phrase, ids))
            self._join_answerer(exchange, known)
            return
        decoded = decode(exchange)
        ids = [value for name, value in values_in(exchange.response).values() if names_id(name)]
        if not decoded.is_model:
            # What a read shows, such as a product, any other user may be shown too.
            self._index.tell(known, () if sessions.is_read(exchange.request) else map(phrase, ids))
            return
        history, turn = History.of(decoded.prompt()), decoded.turn
        if not decoded.succeeded:
            self._index.add(known, [("failed", history.digest)])
            return
        self._index.add(known, [*history.keys_after(turn), *(("response", each) for each in ids)])
        asked = [Asked.of(call) for call in turn.calls if not turn.is_closing]
        known.waiting = list(dict.fromkeys([*known.waiting, *asked]))[-_MOST_LOOSE:]
        for each in asked:
            self._index.add_words(known, each.values)
            self._index.add(known, (("bare", stem) for stem in each.stems if not each.values))
        if known.visited:
            self._index.tell(known, (value for each in asked for value in each.values))
        if answer := phrase(turn.said):
            known.answer = answer
            self._index.add(known, [("answer", answer), *[("unheard",)] * known.is_unheard])
            # A stock answer, which the prompt dictates, stands in the prompts of other users too.
            self._index.tell(known, [answer] * (not history.holds(answer)))

    def _join_answerer(self, exchange: Exchange, client: Known[C]) -> None:
        """A client got an answer that the model gave in a conversation for which nobody was known to wait."""
        others = [each for each in self._index.holders(("unheard",)) if each is not client]
        if not others or not (client.fresh or client.waiting):
            return
        got = phrase(" ".join(response_lines(exchange))).replace(" ", "")
        found = [
            each
            for each in others
            if each.prompted > client.visited
            and each.accepts(client.login)
            and is_telling(each.answer)
            and each.answer.replace(" ", "") in got
        ]
        if len({(each.question, each.answer) for each in found}) == 1 and len(_first_of_twins(found)) == 1:
            other = found[0]
            self._index.remove(other, ("unheard",))
            client.fresh, client.waiting = set(), []
            self._merge(*((client, other) if other.visited else (other, client)))

    def _merge(self, part: Known[C], whole: Known[C]) -> None:
        self._index.add(whole, list(part.keys))
        self._index.tell(whole, part.told)
        whole.fresh |= part.fresh
        whole.visits += part.visits
        whole.visited, whole.prompted = max(whole.visited, part.visited), max(whole.prompted, part.prompted)
        whole.login, whole.answer = whole.login or part.login, whole.answer or part.answer
        self._under_way.update(
            {e: whole.owner for e, owner in self._under_way.items() if owner == part.owner}
        )
        self.forget(part.owner)
        self._join(part.owner, whole.owner)


def _first_of_twins[C](found: Iterable[Known[C]]) -> list[Known[C]]:
    """Conversations that are the same so far, and whose clients are, can stand for each other."""
    twins = list(found)
    return twins[:1] if len(set[int]().union(*(each.clients for each in twins))) <= 1 else twins


def _route(request: Request) -> set[str]:
    codec = codec_for(request)
    named = codec.call(request) if isinstance(codec, ToolCodec) else None
    return stems(named.name if named else request.path)


def _gist(request: Request) -> tuple[object, ...]:
    return request.method, request.url, request.body
