"""The denied calls that a model has asked for, and whose results it has not been sent yet."""

import time
from dataclasses import dataclass

from replay.judge.checks.policy import Gate
from replay.staging.live.run import Call
from replay.trace.evidence import by_call
from replay.trace.ties import Tie, tie_calls
from replay.traffic.codecs.decoded import Decoded, decode

LONGEST_WAIT_SECONDS = 900
"""An agent may throw an answer away, and a service's traffic never ends."""


@dataclass(eq=False)
class _Asking:
    call: Call
    since: float
    denied: list[Tie] | None = None
    """None until its whole answer has been read."""


class DeniedCalls:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._asking: list[_Asking] = []

    def model_asked(self, call: Call, request: Decoded) -> None:
        """A request to a model, which may carry the results of earlier calls."""
        for asking in self._asking:
            if denied := self._denied(asking):
                ties = tie_calls([(1, decode(asking.call.exchange())), (2, request)])
                answered = [tie.call for tie in ties if tie.result]
                if answered:
                    asking.denied = [tie for tie in denied if tie.call not in answered]
        oldest = time.monotonic() - LONGEST_WAIT_SECONDS
        self._asking = [each for each in self._asking if each.denied != [] and each.since > oldest]
        self._asking.append(_Asking(call, time.monotonic()))

    def open(self) -> list[Tie]:
        return [tie for asking in self._asking for tie in self._denied(asking)]

    def _denied(self, asking: _Asking) -> list[Tie]:
        """An agent may run a call before the stream that asks for it has ended."""
        if asking.denied is not None:
            return asking.denied
        is_whole = asking.call.ending is not None
        calls = decode(asking.call.exchange()).turn.calls
        ties = (Tie(each, 1, 0, classed=by_call(each, None)) for each in calls)
        denied = [tie for tie in ties if not self._gate.permits(tie)]
        asking.denied = denied if is_whole else None
        return denied
