"""The requests by which an agent waits for an answer that is made in the background."""

from collections.abc import Iterator, Sequence

from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.fetching import is_pending
from replay.traffic.http import Request


def idle_fetches(exchanges: Sequence[Decoded]) -> Iterator[int]:
    """The numbers of those that bring nothing new: the answer is not ready, or the agent has had it."""
    answers: list[bytes] = []
    if not any(each.is_model and each.request.method == "GET" for each in exchanges):
        return
    for number, each in enumerate(exchanges, 1):
        if not each.answer:
            continue
        is_fetch = each.request.method == "GET"
        if is_fetch and (is_pending(each.body) or any(fetches(each.request, a) for a in reversed(answers))):
            yield number
        elif each.succeeded and each.turn.stop:
            answers.append(each.response.body)


def fetches(request: Request, answer: bytes) -> bool:
    """Whether the request asks for this answer, by its id."""
    name = request.path.rstrip("/").rpartition("/")[2]
    return request.method == "GET" and f'"{name}"'.encode() in answer
