"""The user's webhook, which hears of an experiment's start, abort and end."""

import json
import urllib.request
from http.client import HTTPException

from replay.model.jsonvalue import Json
from replay.staging.experiments.plan import Experiment

_TIMEOUT = 5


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
        try:
            request = urllib.request.Request(
                experiment.notify, json.dumps(body).encode(), {"Content-Type": "application/json"}
            )
            urllib.request.urlopen(request, timeout=_TIMEOUT).close()
        except (OSError, ValueError, HTTPException) as error:
            # The address is left out, since it often holds a secret.
            reason = getattr(error, "code", None) or type(error).__name__
            self.troubles += (f"The webhook did not hear of the {event} ({reason}).",)
