"""The real `replay serve` in a process of its own."""

import json
import os
import re
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

from replay.staging.control.client import ControlClient
from tests.support.commands import REPLAY


@dataclass
class Served:
    url: str
    control: ControlClient
    banner: str

    def connect(self):
        return HTTPConnection("127.0.0.1", urlsplit(self.url).port, timeout=30)

    def send(self, method, target, body=None, **headers):
        with closing(self.connect()) as connection:
            connection.request(method, target, body, {k.replace("_", "-"): v for k, v in headers.items()})
            response = connection.getresponse()
            return response.status, response.read()

    def play(self, run, exchange):
        request = exchange.request
        return self.send(request.method, f"/run/{run}{request.path}" if run else request.path, request.body)

    def end(self, run, **outcome):
        return json.loads(
            self.send("POST", f"/run/{run}/replay/end", json.dumps(outcome) if outcome else "")[1]
        )


@contextmanager
def serve(*arguments, token=""):
    command = [REPLAY, "serve", *map(str, arguments), "--port", "0"]
    env = {**os.environ, "REPLAY_TOKEN": token}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            banner = ""
            while "control API" not in banner:
                line = process.stderr.readline()
                assert line, banner
                banner += line
            urls = re.findall(r"http://127\.0\.0\.1:\d+", banner)
            yield Served(urls[0], ControlClient(urls[-1], token), banner)
        finally:
            process.terminate()
        assert (process.wait(30), process.stderr.read().count("Traceback")) == (0, 0)


def eventually(look):
    """For a state that only polling shows."""
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
