"""The user's webhook, which hears of an experiment's start, abort and end."""

import json

from replay.runner.http_client import NoAnswer, send, users_proxy
from replay.staging.experiments.plan import Experiment
from replay.traffic.http import Headers, Request
from replay.traffic.jsonvalue import Json

WEBHOOK_SECONDS = 5
_HEADERS = Headers.of([("Content-Type", "application/json"), ("User-Agent", "Replay")])


class Webhook:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.troubles: tuple[str, ...] = ()
        """A webhook that is down never holds up or fails an experiment."""

    def send(self, event: str, detail: str, report: Json = None) -> None:
        experiment = self._experiment
        if not experiment.notify:
            return
        text = f"Experiment {experiment.id}, {event}: {detail}"
        body = {
            "event": event,
            "id": experiment.id,
            "owner": experiment.owner,
            "text": text,
            "report": report,
        }
        request = Request("POST", experiment.notify, _HEADERS, json.dumps(body).encode())
        try:
            status = send(request, WEBHOOK_SECONDS, proxy=users_proxy(request)).status
            trouble = f"status {status}" if status >= 300 else ""
        except NoAnswer as error:
            trouble = str(error)
        if trouble:
            # The address is left out, since it often holds a secret.
            self.troubles += (f"The webhook did not hear of the {event} ({trouble}).",)
