"""The routes of the control port, apart from any socket."""

import json
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, Protocol
from urllib.parse import parse_qs

from prometheus_client import generate_latest
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from replay.errors import ReplayError
from replay.staging.control.active_faults import ActiveFaults, FaultsStopped, NotFound
from replay.staging.control.messages import LOST, Alert, ExperimentStatus, FaultOrder, Notification, Status
from replay.staging.control.prometheus import Metrics
from replay.staging.control.runlog import RunLog
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.text import one_line

_MAX_EXPERIMENTS = 20
_MAX_ALERTS = 1000
_PAGES = {
    "/": ("dashboard.html", "text/html"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/dashboard.css": ("dashboard.css", "text/css"),
}


class Controlled(Protocol):
    """A proxy or a server, as its control port sees it. These are used on the control port's threads."""

    kind: str
    url: str
    active_faults: ActiveFaults

    @property
    def notices(self) -> Sequence[str]: ...

    def run_log(self) -> RunLog:
        """With the open runs brought up to date."""


class Api:
    def __init__(self, controlled: Controlled) -> None:
        self._controlled = controlled
        self._active_faults = controlled.active_faults
        self._experiments: dict[str, tuple[ExperimentStatus, float]] = {}
        """Each with the time at which it was posted."""
        self._alerts: deque[Alert] = deque(maxlen=_MAX_ALERTS)
        self._lock = threading.Lock()

    def respond(self, request: Request) -> Response:
        if request.method == "GET" and request.path in _PAGES:
            name, media_type = _PAGES[request.path]
            page = files(__package__).joinpath(name).read_bytes()
            return _response(200, page, f"{media_type}; charset=utf-8")
        if request.method == "GET" and request.path == "/metrics":
            metrics = Metrics(self._status(), self._active_faults.firings, self._controlled.run_log())
            return _response(200, generate_latest(metrics), "text/plain; version=0.0.4; charset=utf-8")
        try:
            return _json(200, self._answer(request))
        except ReplayError as error:
            statuses = {NotFound: 404, FaultsStopped: 409}
            return refusal(statuses.get(type(error), 400), str(error))

    def _answer(self, request: Request) -> object:
        match request.method, request.path.strip("/").split("/"):
            case "GET", ["api", "faults"]:
                return self._active_faults.listed()
            case "POST", ["api", "faults"]:
                return self._active_faults.add(_read(FaultOrder, request))
            case "POST", ["api", "faults", fault_id, "renew"]:
                return self._active_faults.renew(_fault_id(fault_id))
            case "DELETE", ["api", "faults", fault_id]:
                return self._active_faults.remove(_fault_id(fault_id))
            case "GET", ["api", "runs"]:
                runs = self._controlled.run_log().since(_number(request, "since"))
                runs = [run for run in runs if run.fails] if _number(request, "failing") else runs
                return runs[-int(_number(request, "last")) :]
            case "GET", ["api", "alerts"]:
                since = _number(request, "since")
                with self._lock:
                    return [alert for alert in self._alerts if alert.received >= since]
            case "POST", ["api", "alerts"]:
                return self._receive(_read(Notification, request))
            case "POST", ["api", "experiments"]:
                self._publish(_read(ExperimentStatus, request))
            case "POST", ["api", "stop"]:
                self._active_faults.stop()
            case "POST", ["api", "resume"]:
                self._active_faults.resume()
            case "GET", ["api", "status"]:
                pass
            case _:
                raise NotFound(f"the control port has no {request.method} {one_line(request.path)}.")
        return self._status()

    def _status(self) -> Status:
        with self._lock:
            experiments = tuple(_as_it_stands(*each) for each in self._experiments.values())
        return Status(
            kind=self._controlled.kind,
            url=self._controlled.url,
            now=time.time(),
            stopped=self._active_faults.stopped,
            faults=self._active_faults.listed(),
            experiments=experiments,
            notices=tuple(self._controlled.notices),
        )

    def _publish(self, experiment: ExperimentStatus) -> None:
        with self._lock:
            self._experiments.pop(experiment.id, None)
            self._experiments[experiment.id] = experiment, time.monotonic()
            if len(self._experiments) > _MAX_EXPERIMENTS:
                del self._experiments[next(iter(self._experiments))]

    def _receive(self, notification: Notification) -> list[Alert]:
        alerts = [
            Alert(
                name=posted.labels.get("alertname", ""),
                status=posted.status or notification.status,
                received=time.time(),
                labels=posted.labels,
                annotations=posted.annotations,
            )
            for posted in notification.alerts
        ]
        with self._lock:
            self._alerts += alerts
        return alerts


def _as_it_stands(experiment: ExperimentStatus, posted: float) -> ExperimentStatus:
    if time.monotonic() - posted <= (experiment.lease or math.inf):
        return experiment
    reason = f"Its process fell silent in the phase `{experiment.phase}`. These are its last figures."
    return experiment.model_copy(update={"phase": LOST, "reason": reason})


def refusal(status: int, reason: str) -> Response:
    return _json(status, {"error": reason})


def _read[M: BaseModel](model: type[M], request: Request) -> M:
    try:
        return model.model_validate_json(request.body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = one_line(".".join(map(str, problem["loc"]))) or "the body"
        raise ReplayError(f"{place} does not fit: {problem['msg'].lower()}.") from error


def _fault_id(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 18):
        raise NotFound(f"{one_line(text)!r} is not a fault's number.")
    return int(text)


def _number(request: Request, name: str) -> float:
    text = parse_qs(request.address.query).get(name, ["0"])[0]
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ReplayError(f"{name} must be a number from 0 up; found {one_line(text)!r}.")


def _json(status: int, value: Any) -> Response:
    plain = to_jsonable_python(value, inf_nan_mode="null")
    return _response(status, json.dumps(plain).encode(), "application/json")


def _response(status: int, body: bytes, content_type: str) -> Response:
    return Response(status, Headers((("Content-Type", content_type),)), (Chunk(body),))
