"""The verdicts of driven runs, from the `replay serve` that is behind the agent."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from http import HTTPStatus
from urllib.parse import urlsplit

from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.runner.http_client import NoAnswer, send
from replay.staging.control import registry
from replay.staging.control.access import url_of
from replay.staging.control.client import ControlClient
from replay.staging.control.transport import TOKEN_VARIABLE
from replay.staging.serving.driven import BEGIN_PATH, CASSETTE_TYPE, END_PATH
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending, Headers, Request, Response
from replay.traffic.jsonvalue import Json, dump, get, get_list, get_text, parse
from replay.traffic.limits import MAX_BODY_BYTES

_PATIENCE, _POLL = 60.0, 0.1
_ONE_AT_A_TIME = "The agent does not pass Replay-Run on, so the runs went one at a time."
_UNJUDGED = (
    "The agent does not pass Replay-Run on, so only the first run has a verdict. "
    "For one on each, give --concurrency 1."
)


@dataclass(frozen=True)
class Judged:
    run: str
    verdict: str
    summary: str
    faults: tuple[str, ...]
    fails: bool | None
    """None if it is undecided."""


class Server:
    """For any thread."""

    def __init__(self, url: str, is_load: bool) -> None:
        """With `is_load`, the runs keep their concurrency even if that costs them their verdicts."""
        self.url, self._is_load = url, is_load
        self.judged: list[Judged] = []
        self.notes: dict[str, None] = {}
        self._turn = threading.Lock()
        self._passes_names: bool | None = None

    @classmethod
    def find(cls, control: str | None, is_load: bool) -> "Server | None":
        """The one that is named, or else the only one that the user has running."""
        if control is None:
            servers = [each for each in registry.running() if each.kind == "serve"]
            return cls(servers[0].url, is_load) if len(servers) == 1 else None
        status = ControlClient(control).status()
        if status.kind != "serve":
            raise ReplayError(
                f"{control} is a proxy, which has no recording to judge by. Name a `replay serve`."
            )
        return cls(url_of(urlsplit(control).hostname or "", urlsplit(status.url).port or 80), is_load)

    def judge(self, name: str, digest: str, play: Callable[[], Sequence[Exchange]]) -> None:
        """Plays a run. While it is alone, the server can take unnamed requests for that run's."""
        with ExitStack() as turn:
            turn.enter_context(self._turn)
            is_alone = self._passes_names is None or not (self._passes_names or self._is_load)
            if not (is_alone or self._passes_names):
                turn.close()
                play()
                return
            begun = self._post(name, BEGIN_PATH, dump({"cassette": digest, "alone": is_alone}).encode())
            is_served = begun.status == HTTPStatus.OK
            if not (is_alone and is_served):
                turn.close()
            inbound = play()
            self._note(name, self._end(name, inbound if is_served else ()), is_served)

    def _end(self, name: str, inbound: Sequence[Exchange]) -> Json:
        stopped = Stopped.TIMEOUT if any(each.response.ending is Ending.STALL for each in inbound) else None
        outcome = Outcome(0, duration=max((each.ended for each in inbound), default=0.0), stopped=stopped)
        body = b"".join(encode(Cassette((), outcome if inbound else None, inbound=tuple(inbound))))
        deadline = time.monotonic() + _PATIENCE
        while (ended := self._post(name, END_PATH, body, CASSETTE_TYPE)).status == HTTPStatus.ACCEPTED:
            if time.monotonic() > deadline:
                self.notes["A run's background work did not end, so it has no verdict."] = None
                return None
            time.sleep(_POLL)
        return parse(ended.body) if ended.status == HTTPStatus.OK else None

    def _note(self, name: str, ended: Json, is_served: bool) -> None:
        if not get(ended, "requests"):
            if is_served and ended:
                self.notes[f"A run sent no request to {self.url}. Is that server behind this agent?"] = None
            return
        if self._passes_names is None and is_served:
            self._passes_names = get(ended, "unnamed") == 0
            if not self._passes_names:
                self.notes[_UNJUDGED if self._is_load else _ONE_AT_A_TIME] = None
        fails, faults = get(ended, "fails"), tuple(map(str, get_list(ended, "faults")))
        judged = Judged(name, get_text(ended, "verdict"), get_text(ended, "summary"), faults, None)
        self.judged.append(replace(judged, fails=fails) if isinstance(fails, bool) else judged)

    def _post(self, name: str, path: str, body: bytes, kind: str = "application/json") -> Response:
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        headers = Headers.of([("Content-Type", kind), *[("Replay-Token", token)] * bool(token)])
        try:
            return send(
                Request("POST", f"{self.url}/run/{name}{path}", headers, body), _PATIENCE, MAX_BODY_BYTES
            )
        except NoAnswer as error:
            self.notes[f"The server at {self.url} gave no verdict: {error}."] = None
            return Response(0)
