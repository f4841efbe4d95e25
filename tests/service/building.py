"""Recordings of a service, and runs of it, made without any socket."""

import json
from dataclasses import replace

from replay.judge.table import judge
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.http import Chunk, Ending, Headers, Response
from tests.support.builders import Play, recording, request

SERVICE = "http://127.0.0.1:8000"


def reply(value, status=200, **headers):
    return Response.of_json(status, value, [(name.replace("_", "-"), each) for name, each in headers.items()])


def text(body, status=200, kind="text/plain", ending=Ending.COMPLETE):
    return Response(status, Headers.of([("content-type", kind)]), (Chunk(body.encode()),), ending)


def events(*values, ending=Ending.COMPLETE):
    body = "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in values)
    return text(body, kind="text/event-stream", ending=ending)


def visit(line, response, body=None, span=(-0.5, 99), **headers):
    """The service's own exchanges start at 0, 1, 2 and so on."""
    method, path = line.split()
    asked = request(f"{method} {SERVICE}{path}", body, **headers)
    return Exchange(asked, replace(response, at=span[1] - span[0]), span[0])


def service(calls, *visits):
    return replace(recording(*calls, stdout="INFO: started"), inbound=visits)


def judged(cassette, *responses, faults=(), calls=None, stderr="", edit=None):
    """The verdict on a run that makes the first `calls` recorded calls, and gives these responses."""
    play = Play(cassette, *faults)
    for each in cassette.exchanges[:calls]:
        play.send(each.request, each.started - play.now)
    numbered = [each if isinstance(each, tuple) else (at, each) for at, each in enumerate(responses, 1)]
    inbound = tuple(
        replace(cassette.inbound[number - 1], response=each, served=Served(Label.EXACT, number, edit=edit))
        for number, each in numbered
    )
    run = play.session.cassette(Outcome(0, b"INFO: other logs", stderr.encode()))
    return judge(play.baseline, replace(run, inbound=inbound))
