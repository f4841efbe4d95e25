"""The control API, typed."""

from pydantic import BaseModel, TypeAdapter, ValidationError

from replay.errors import ReplayError
from replay.staging.control import registry
from replay.staging.control.messages import Alert, ExperimentStatus, FaultOrder, FaultStatus, Status
from replay.staging.control.transport import ControlError, call
from replay.staging.runs import RunSummary


class ControlClient:
    """Each method raises ControlError if the server refuses or does not answer."""

    def __init__(self, url: str, token: str | None = None) -> None:
        """The token is $REPLAY_TOKEN unless one is given."""
        self.url = url
        self._token = token

    @classmethod
    def find(cls, url: str | None = None) -> "ControlClient":
        """The server at the address or, with none given, the only one that the user has running."""
        if url:
            return cls(url)
        entries = registry.running()
        if not entries:
            raise ReplayError(
                "no `replay proxy` or `replay serve` is running here. Name one with --control URL."
            )
        if len(entries) > 1:
            listed = ", ".join(f"{entry.control} ({entry.kind} at {entry.url})" for entry in entries)
            raise ReplayError(f"several servers are running: {listed}. Choose one with --control URL.")
        return cls(entries[0].control)

    def status(self) -> Status:
        return self._call(Status, "GET", "status")

    def add(self, order: FaultOrder) -> FaultStatus:
        return self._call(FaultStatus, "POST", "faults", order)

    def renew(self, fault_id: int) -> FaultStatus:
        return self._call(FaultStatus, "POST", f"faults/{fault_id}/renew")

    def remove(self, fault_id: int) -> FaultStatus:
        return self._call(FaultStatus, "DELETE", f"faults/{fault_id}")

    def stop(self) -> Status:
        return self._call(Status, "POST", "stop")

    def resume(self) -> Status:
        return self._call(Status, "POST", "resume")

    def runs(self, since: float = 0.0) -> list[RunSummary]:
        """The runs that are open, or that ended at `since` or later, in the order of their starts."""
        return self._call(list[RunSummary], "GET", f"runs?since={since:f}")

    def publish(self, experiment: ExperimentStatus) -> Status:
        return self._call(Status, "POST", "experiments", experiment)

    def alerts(self, since: float = 0.0) -> list[Alert]:
        return self._call(list[Alert], "GET", f"alerts?since={since:f}")

    def _call[T](self, kind: type[T], method: str, route: str, body: BaseModel | None = None) -> T:
        sent = body.model_dump_json().encode() if body else b""
        answer = call(self.url, self._token, method, f"/api/{route}", sent)
        try:
            # A newer server may have added keys.
            return TypeAdapter(kind).validate_json(answer, extra="ignore")
        except ValidationError as error:
            raise ControlError(f"{self.url} is no control port of this version of Replay.") from error
