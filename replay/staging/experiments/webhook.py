"""The user's webhook, which hears of an experiment's start, abort and end."""

import json
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from replay.model.jsonvalue import Json
from replay.staging.experiments.plan import Experiment
from replay.staging.outbound import Address, NoAnswer, send

_TIMEOUT = 5


class Webhook:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.troubles: tuple[str, ...] = ()
        """A webhook that is down never holds up or fails an experiment."""

    def send(self, event: str, detail: str, report: Json = None) -> None:
        experiment = self._experiment
        if not (address := Address.of(experiment.notify)):
            return
        text = f"Experiment {experiment.id}, {event}: {detail}"
        body = {
            "event": event,
            "id": experiment.id,
            "owner": experiment.owner,
            "text": text,
            "report": report,
        }
        if trouble := _post(address, experiment.notify, json.dumps(body).encode()):
            # The address is left out, since it often holds a secret.
            self.troubles += (f"The webhook did not hear of the {event} ({trouble}).",)


def _post(address: Address, url: str, body: bytes) -> str:
    """What went wrong, if anything."""
    target = urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()
    target = target if target.startswith("/") else f"/{target}"
    proxy = "" if proxy_bypass(address.authority) else getproxies().get(address.scheme, "")
    proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
    fields = [("Content-Type", "application/json"), ("User-Agent", "Replay")]
    try:
        status = send(address, "POST", target, fields, body, _TIMEOUT, proxy=proxy)
    except NoAnswer as error:
        return str(error)
    return f"status {status}" if status >= 300 else ""
