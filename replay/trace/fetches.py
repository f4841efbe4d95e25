"""The requests by which an agent waits for an answer that is made in the background."""

from collections.abc import Iterator, Sequence

from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.fetching import is_pending


def idle_fetches(exchanges: Sequence[Decoded]) -> Iterator[int]:
    """The numbers of those that bring nothing new: the answer is not ready, or the agent has had it."""
    answers: list[bytes] = []
    if not any(each.is_model and each.request.method == "GET" for each in exchanges):
        return
    for number, each in enumerate(exchanges, 1):
        if not each.answer:
            continue
        if each.request.method == "GET":
            name = each.request.path.rstrip("/").rpartition("/")[2]
            if is_pending(each.body) or any(f'"{name}"'.encode() in body for body in reversed(answers)):
                yield number
                continue
        if each.succeeded and each.turn.stop:
            answers.append(each.response.body)
