"""The real `replay proxy` in a process of its own, and a light client for it."""

import base64
import json
import os
import re
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from replay.runner.proxy.authority import Authority
from replay.staging.control.client import ControlClient
from replay.staging.control.messages import FaultOrder
from tests.support import certificates
from tests.support.commands import REPLAY

CHAT = "/v1/chat/completions"
QUESTION = {"role": "user", "content": "Please refund order A-1001."}


@dataclass
class Answer:
    status: int
    body: bytes

    def json(self):
        return json.loads(self.body)


class Proxy:
    def __init__(self, process, token):
        self.process, self.lines = process, []
        self._said = threading.Condition()
        threading.Thread(target=self._listen, daemon=True).start()
        self.url, control = self.said(r"Proxy at (\S+), dashboard and control at (\S+)").groups()
        self.port = urlsplit(self.url).port
        self.control = ControlClient(control, token)

    def said(self, pattern):
        """Waits for the proxy to print it."""

        def search():
            return re.search(pattern, "".join(filter(None, self.lines)))

        with self._said:
            self._said.wait_for(lambda: search() or None in self.lines, 60)
            assert search(), self.lines
            return search()

    def add(self, spec, run, **order):
        return self.control.add(FaultOrder(spec=spec, scope={"run": run}, **order))

    def summary(self, run):
        """Once none of its requests is under way. A client has its answer a moment before that."""
        return until(
            lambda: [each for each in self.control.runs() if each.name == run and each.state != "open"]
        )[-1]

    def connect(self, url, login=None, timeout=20):
        """A connection, the request target for the URL, and the headers that the proxy needs."""
        address = urlsplit(url)
        headers = (
            {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
        )
        if address.scheme != "https":
            return HTTPConnection("127.0.0.1", self.port, timeout), url, headers
        context = ssl.create_default_context(cafile=Authority.load().ca_file)
        connection = HTTPSConnection("127.0.0.1", self.port, timeout=timeout, context=context)
        connection.set_tunnel(address.hostname, address.port, headers)
        return connection, url.removeprefix(f"https://{address.netloc}"), {}

    @contextmanager
    def open(self, url, body=None, run=None, login=None, timeout=20, **headers):
        connection, target, own = self.connect(url, login, timeout)
        own |= {name.replace("_", "-"): value for name, value in headers.items()}
        own |= {"Content-Type": "application/json", **({"Replay-Run": run} if run else {})}
        with closing(connection):
            connection.request("GET" if body is None else "POST", target, body and json.dumps(body), own)
            yield connection.getresponse()

    def send(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Answer(response.status, response.read())

    def _listen(self):
        for line in self.process.stdout:
            self._hear(line)
        self._hear(None)

    def _hear(self, line):
        with self._said:
            self.lines.append(line)
            self._said.notify_all()


@contextmanager
def started(command, env=None):
    env = {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, command)), env=env, **pipes) as process:
        try:
            yield Proxy(process, env.get("REPLAY_TOKEN"))
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def running_proxy(*options, env=None):
    return started([REPLAY, "proxy", "--port", 0, "--upstream-ca", certificates.ca_file(), *options], env)


def until(find, seconds=20):
    """For a change in another process, of which there is no event to wait on."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def question(model="gpt-4o-mini", **more):
    return {"model": model, "messages": [QUESTION], **more}


def refund(proxy, url, run, **headers):
    """The refund conversation, with one retry for each request. Gives the answer and every status."""
    statuses, messages = [], [QUESTION]

    def send(path, body=None):
        for _ in range(2):
            answer = proxy.send(url + path, body, run, **headers)
            statuses.append(answer.status)
            if answer.status < 500:
                break
        return answer

    for _ in range(8):
        answer = send(CHAT, question(messages=messages))
        if answer.status != 200:
            break
        messages.append(message := answer.json()["choices"][0]["message"])
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            if name == "get_order":
                result = send(f"/orders/{arguments['order_id']}")
            else:
                result = send({"search_orders": "/search", "issue_refund": "/refunds"}[name], arguments)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result.body.decode()})
        if not message.get("tool_calls"):
            return message["content"], statuses
    return None, statuses
