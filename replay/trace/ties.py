"""Which tool call of the model's caused which request, and which result answered it."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote_plus

from replay.trace.nature import UNKNOWN_TOOL, Classed, Nature
from replay.trace.verbs import is_read_name, words
from replay.trace.volatile import without_volatile
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.conversation import Item, Prompt, ToolCall
from replay.traffic.jsonvalue import dump, leaves

_EVIDENCE_BYTES = 100_000
_MOST_OPEN_CALLS = 256


@dataclass(eq=False)
class Tie:
    """One tool call that a model asked for, and what came of it."""

    call: ToolCall
    asked_in: int
    depth: int
    """How long the conversation was when the model asked."""
    process: str = ""
    opening: str = ""
    """With the process that asked, it tells the conversation."""
    exchanges: dict[int, float] = field(default_factory=dict)
    """The requests that it caused, each with the weight of the evidence."""
    result: Item | None = None
    answered_in: int = 0
    """The model request that first carried its result."""
    skipped_in: int = 0
    """A model request that holds the call but no result for it, which a provider would reject."""
    classed: Classed = UNKNOWN_TOOL
    """By the call itself, whatever requests it caused."""
    branch: str = ""
    request = None
    operation = ""

    @property
    def tool(self) -> str:
        return self.call.name

    @property
    def nature(self) -> Nature:
        return self.classed.nature


def tie_calls(exchanges: Sequence[tuple[int, Decoded]]) -> list[Tie]:
    ties: list[Tie] = []
    waiting: list[Tie] = []
    for number, decoded in exchanges:
        if decoded.is_model and (waiting or decoded.turn.calls):
            prompt, asker = decoded.prompt(), (decoded.exchange.branch, _opening(decoded))
            settled = _settle(_answerable(waiting, asker), prompt, number)
            asked = [Tie(call, number, len(prompt.items), *asker) for call in decoded.turn.calls]
            ties += asked
            waiting = ([tie for tie in waiting if tie.asked_in not in settled] + asked)[-_MOST_OPEN_CALLS:]
        elif waiting:
            _attach(waiting, number, decoded)
    return ties


def _opening(decoded: Decoded) -> str:
    return _lasting(dump(next((item.value for item in decoded.heading.items), None)))


@lru_cache(maxsize=4)
def _lasting(opening: str) -> str:
    """Every request of a conversation has the same one."""
    return without_volatile(opening, "")


def _answerable(waiting: list[Tie], asker: tuple[str, str]) -> list[Tie]:
    """Some providers number calls anew in each conversation, so the asker's own hide their namesakes."""
    own = {tie.call.id for tie in waiting if (tie.process, tie.opening) == asker}
    return [tie for tie in waiting if (tie.process, tie.opening) == asker or tie.call.id not in own]


def _settle(waiting: list[Tie], prompt: Prompt, number: int) -> set[int]:
    """Hands the prompt's newest results to their calls, and returns the answers that wait no longer."""
    _, answer, new = prompt.around_last_answer()
    results = [item for item in new if item.kind == "result"]
    echoed = {item.call_id: item for item in answer if item.kind == "call" and item.call_id}
    results[:0] = _earlier_results(waiting, prompt.items, echoed)
    settled: set[int] = set()
    # Newest first, since a retried answer repeats the ids of the attempt that was thrown away.
    newest_first = sorted(waiting, key=lambda tie: -tie.asked_in)
    for result in results:
        by_id = [tie for tie in newest_first if tie.call.id and tie.call.id == result.call_id]
        settled.update(tie.asked_in for tie in by_id)
        fitting = by_id or _by_content(newest_first, result, echoed.get(result.call_id), prompt)
        latest = [tie for tie in fitting if not tie.result and tie.asked_in == fitting[0].asked_in]
        if latest:
            latest[0].result, latest[0].answered_in = result, number
            settled.add(latest[0].asked_in)
    for tie in newest_first:
        if not tie.result and tie.call.id in echoed and tie.asked_in == newest_first[0].asked_in:
            tie.skipped_in = number
    return settled


def _earlier_results(waiting: list[Tie], items: Sequence[Item], echoed: Container[str]) -> list[Item]:
    """Some clients send each call of one answer with its result, so that the answer looks like several."""
    latest = max((tie.asked_in for tie in waiting if tie.call.id in echoed), default=0)
    together = [tie for tie in waiting if tie.asked_in == latest]
    if len(together) < 2:
        return []
    ids, since = {tie.call.id for tie in together}, items[together[0].depth :]
    turns = [at for at, item in enumerate(since) if item.role == "assistant"]
    return [item for item in since[: max(turns, default=0)] if item.kind == "result" and item.call_id in ids]


def _by_content(waiting: list[Tie], result: Item, echo: Item | None, prompt: Prompt) -> list[Tie]:
    """For providers that give calls no id, and clients that send back ids of their own."""
    # A request that is merely sent again holds old results, which answer no call made since.
    earlier = [tie for tie in waiting if tie.depth < len(prompt.items)]
    if echo:
        return [tie for tie in earlier if (tie.call.name, tie.call.arguments) == (echo.name, echo.value)]
    return [tie for tie in earlier if not tie.call.id and result.name in ("", tie.call.name)]


def _attach(waiting: list[Tie], number: int, decoded: Decoded) -> None:
    request = decoded.request
    named = decoded.codec.call(request) if isinstance(decoded.codec, ToolCodec) else None
    sent = unquote_plus(request.url) + " " + request.body[:_EVIDENCE_BYTES].decode("utf-8", "replace")
    path_words = {word.rstrip("s") for word in words(request.path)}

    def evidence(tie: Tie) -> float:
        values = {
            str(value) for _, value in leaves(tie.call.arguments) if isinstance(value, (str, int, float))
        }
        found = sum(
            bool(re.search(rf"(?<!\w){re.escape(value[:200])}(?!\w)", sent)) for value in values if value
        )
        shared = sum(word.rstrip("s") in path_words for word in words(tie.call.name))
        # Frameworks put the server's name before an MCP tool's own.
        is_named = named is not None and tie.call.name.endswith(named.name)
        return found + found / max(len(values), 1) + 1.5 * shared + 10 * is_named

    def fit(tie: Tie) -> tuple[float, bool, bool, bool, int]:
        suits_method = is_read_name(tie.call.name) == (request.method == "GET")
        is_its_own = tie.process == decoded.exchange.branch
        return evidence(tie), suits_method, is_its_own, not tie.exchanges, tie.asked_in

    best = max(waiting, key=fit)
    weight = evidence(best)
    if weight or sum(tie.asked_in == waiting[-1].asked_in for tie in waiting) == 1:
        best.exchanges[number] = weight


def branch_names(exchanges: Sequence[Decoded], ties: Sequence[Tie]) -> list[str]:
    """A sub-process goes by its own name, and each further conversation in the main one by `chat-N`.

    A tool's requests belong to the conversation that asked for them.
    """
    names = [each.exchange.branch for each in exchanges]
    openings: dict[str, str] = {}
    latest = ""
    for index, each in enumerate(exchanges):
        if each.is_model and not names[index]:
            if not each.heading.follows:
                latest = openings.setdefault(_opening(each), f"chat-{len(openings) + 1}" if openings else "")
            names[index] = latest
    for tie in ties:
        for number in tie.exchanges:
            names[number - 1] = names[number - 1] or names[tie.asked_in - 1]
    return names
