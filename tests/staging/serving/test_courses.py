"""A run that follows another's course gets the answers and the verdict that it would have got alone."""

import json
import time
import uuid
from collections import Counter
from dataclasses import replace
from random import Random
from urllib.parse import urlencode

import pytest

from replay.runner.proxy.server.connection import Peer
from replay.settings.schema import Settings
from replay.staging.control.access import Access
from replay.staging.control.messages import FaultOrder
from replay.staging.serving import run as served_run
from replay.staging.serving.keys import RequestKeys
from replay.staging.serving.recordings import Recording
from replay.staging.serving.responder import MAX_OPEN_RUNS, Responder, ServePlan
from replay.staging.serving.session import ServedSession
from replay.traffic.http import Headers, Request
from tests.support.builders import recording, tool

OWN, GIVEN = "7c9e6679-7425-40de-944b-e07fc1f90ae7", "0b9e6c1a-52f4-4d0e-9a77-3c1d8e5f2b60"
DUE = "2021-05-06T07:08:09Z"
SHOP = recording(
    tool("GET /me", result={"id": GIVEN, "due": DUE}),
    tool("GET /job", result={"state": "running"}),
    tool("GET /job", result={"state": "done"}),
    tool("POST /search", {"a": OWN, "b": OWN}, {"found": "twins"}),
    tool("POST /search", {"a": OWN, "b": GIVEN}, {"echo": OWN}),
    tool("POST /refunds", {"amount": 49, "note": OWN, "due": DUE, "at": "2023-11-14T22:13:20Z"}),
)
OTHER = recording(tool("GET /weather", result={"sky": "clear"}), tool("GET /job", result={"state": "none"}))


@pytest.fixture
def worked_out(monkeypatch):
    """How often a session answered, a run was judged, and a recording was tried."""
    counts = Counter()
    for owner, name in ((ServedSession, "respond"), (served_run, "judge"), (Recording, "distance")):

        def counted(*arguments, name=name, real=getattr(owner, name)):  # noqa: B008
            counts[name] += 1
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return counts


def server(*cassettes, settings=None, remembers=True):
    recordings = [Recording(str(n), each, settings or Settings(), 0) for n, each in enumerate(cassettes)]
    responder = Responder(recordings, [], ServePlan(Access()))
    if not remembers:
        responder._keys.of = lambda *_: None
    return responder


def send(responder, name, line, body=None):
    headers = Headers.of([("Replay-Run", name)] * bool(name))
    request = Request(*line.split(), headers, json.dumps(body).encode() if body else b"")
    response = responder.respond(request, Peer(0))
    return response.status, response.body


def listed(responder):
    """Of unnamed clients, only the number of requests is promised."""
    return [replace(run, started=0, ended=0) if run.name else run.requests for run in responder.log.since(0)]


def some_time(rng):
    return f"2031-02-03T04:{rng.randrange(60):02}:{rng.randrange(60):02}Z"


def whole_run(rng):
    own = str(uuid.uuid4())
    searches = [("POST /search", {"a": own, "b": each}) for each in (own, GIVEN)]
    return [
        ("GET /me",),
        ("GET /job",),
        ("GET /job",),
        *searches,
        ("POST /refunds", {"amount": 49, "note": own, "due": DUE, "at": some_time(rng)}),
    ]


def some_run(rng):
    steps, ids = whole_run(rng), [OWN, GIVEN, str(uuid.uuid4()), str(uuid.uuid4())]
    if rng.random() < 0.7:
        del steps[4]
    changes = [{"amount": 50}, {"note": rng.choice(ids)}, {"due": some_time(rng)}, {"at": DUE}]
    others = [
        *steps,
        ("GET /weather",),
        ("POST /search", {"a": rng.choice(ids), "b": rng.choice(ids)}),
        ("POST /refunds", steps[-1][1] | rng.choice(changes)),
    ]
    for _ in range(rng.choice([0, 0, 1, 2])):
        steps.insert(rng.randrange(len(steps) + 1), rng.choice(others))
    if rng.random() < 0.2:
        steps[-1] = others[-1]
    if rng.random() < 0.15:
        del steps[:3]
    return steps[: rng.choice([2, 9, 9, 9])]


@pytest.mark.parametrize("cassettes", [(SHOP,), (OTHER, SHOP)])
def test_remembering_changes_no_answer_and_no_verdict(cassettes, worked_out):
    rng, asked = Random(len(cassettes)), Counter()
    both = [server(*cassettes, remembers=each) for each in (True, False)]
    for number in range(90):
        name = rng.choice(["", "again", f"run-{number}", f"run-{number}"])
        for step in some_run(rng):
            answers = []
            for responder in both:
                before = worked_out["respond"]
                answers.append(send(responder, name, *step))
                asked[responder] += worked_out["respond"] > before
            assert answers[0] == answers[1], (name, step)
        if number % 15 == 0:
            for responder in both:
                responder.refresh()
            assert listed(both[0]) == listed(both[1])
    for responder in both:
        responder.close()

    assert listed(both[0]) == listed(both[1])
    assert {"same", "harm", "unclear"} <= {run.verdict for run in both[0].log.since(0)}
    assert asked[both[0]] < 0.7 * asked[both[1]]


SPELLINGS = {
    "uuid": lambda n: str(uuid.UUID(int=Random(n).getrandbits(128), version=1 + n % 5)),
    "hex": lambda n: uuid.UUID(int=Random(n).getrandbits(128), version=4).hex,
    "iso": lambda n: time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(1_700_000_000 + 90_001 * n)),
    "words": lambda n: time.ctime(1_700_000_000 + n),
    "seconds": lambda n: 1_700_000_000 + 90_001 * n,
    "milliseconds": lambda n: 1_700_000_000_000 + 90_001 * n,
    "fraction": lambda n: 1_700_000_000.25 + n,
}
PLACES = {
    "field": lambda value: ("POST /notes", {"note": value}),
    "prose": lambda value: ("POST /notes", {"note": f"é{value}\nsaid {value}"}),
    "query": lambda value: (f"GET /notes?{urlencode({'q': json.dumps(value)}, safe=':')}",),
    "secret": lambda value: ("POST /notes", {"password": value}),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_id_or_a_time_is_passed_over_only_where_the_matcher_does_so(spelling, place, worked_out):
    rng, spelt, step = Random(spelling + place), SPELLINGS[spelling], PLACES[place]
    given, sent = tool("GET /me", result=[spelt(1)]), [step(spelt(0)), step(spelt(1))]
    cassette = recording(given, *(tool(*each, result={"n": n}) for n, each in enumerate(sent)))
    both = [server(cassette, remembers=each) for each in (True, False)]

    def damaged(value):
        text = list(str(value))
        text[rng.choice([0, 1, 12, 16]) % len(text)] = rng.choice("39f")
        return json.loads("".join(text)) if "f" not in text and not isinstance(value, str) else "".join(text)

    for number in range(2, 14):
        own = spelt(number)
        values = (
            [own, spelt(1)] if number < 5 else rng.choices([own, own, damaged(own), spelt(0), spelt(1)], k=2)
        )
        for each in [("GET /me",), *map(step, values)]:
            assert send(both[0], str(number), *each) == send(both[1], str(number), *each), each
    for responder in both:
        responder.close()

    assert listed(both[0]) == listed(both[1])
    if place == "field":
        assert worked_out["judge"] <= 2 * 12 - 2


def test_runs_with_ids_and_times_of_their_own_are_worked_out_and_judged_once(worked_out):
    responder = server(recording(tool("GET /me"), tool("POST /refunds", {"note": f"{OWN} {DUE}"})))
    for number in range(20):
        send(responder, f"run-{number}", "GET /me")
        send(
            responder,
            f"run-{number}",
            "POST /refunds",
            {"note": f"{uuid.uuid4()} {some_time(Random(number))}"},
        )
    responder.close()
    runs = responder.log.since(0)

    assert worked_out == {"respond": 2, "judge": 1}
    assert [(run.name, run.verdict, run.requests) for run in runs] == [
        (f"run-{n}", "same", 2) for n in range(20)
    ]
    assert all(0 < run.duration < 60 for run in runs) and len({run.started for run in runs}) == 20


def test_runs_with_ids_of_their_own_are_not_each_tried_on_every_recording(worked_out):
    responder = server(OTHER, SHOP)
    for number in range(20):
        own = str(uuid.uuid4())
        assert b"twins" in send(responder, str(number), "POST /search", {"a": own, "b": own})[1]

    assert worked_out == {"respond": 1, "distance": 4}


def test_an_id_that_is_redacted_is_not_passed_over_and_a_key_beside_one_is_no_obstacle(worked_out):
    for field, recorded, times in (("password", "REDACTED-2", 3), ("note", OWN, 1)):
        responder = server(recording(tool("POST /login", {"api_key": "REDACTED-1", field: recorded})))
        worked_out.clear()
        for number in range(3):
            body = {"api_key": "sk-0123456789abcdef0123456789abcdef", field: SPELLINGS["uuid"](number)}
            assert send(responder, str(number), "POST /login", body)[0] == 200

        assert worked_out["respond"] == times


def test_runs_that_are_ended_to_make_room_are_each_listed_and_counted_once():
    responder, names = server(recording(tool("GET /me"))), [str(n) for n in range(MAX_OPEN_RUNS + 100)]
    for name in names:
        send(responder, name, "GET /me")
    early = {run.name for run in responder.log.since(0)}
    responder.close()
    totals = responder.log.totals()[""]

    assert 100 <= len(early) < 150 and early == set(names[: len(early)]) and len(responder.notices) == 1
    assert {(run.name, run.verdict) for run in responder.log.since(0)} == {(name, "same") for name in names}
    assert (
        totals.states["completed"]
        == totals.requests
        == totals.tool_calls
        == totals.durations["+Inf"]
        == len(names)
    )


def test_a_fault_meets_a_run_with_the_cursor_that_it_has_reached():
    responder = server(SHOP)
    for name in ("first", "second"):
        send(responder, name, "GET /job")
    responder.active_faults.add(FaultOrder(spec="http.status@3,code=503"))

    assert [send(responder, "second", "GET /job")[0] for _ in range(2)] == [503, 200]


def test_a_check_of_the_time_is_made_for_each_run(monkeypatch):
    settings = Settings.model_validate({"checks": [{"limits": {"duration": 20}}]})
    responder, real = server(recording(tool("GET /a"), tool("GET /b")), settings=settings), time.monotonic
    for name, pause in (("quick", 0), ("slow", 25)):
        send(responder, name, "GET /a")
        monkeypatch.setattr(time, "monotonic", lambda pause=pause: real() + pause)
        send(responder, name, "GET /b")
    responder.close()

    assert [run.fails for run in responder.log.since(0)] == [False, True]


def test_a_match_that_holds_only_today_is_not_kept_for_next_week(monkeypatch):
    now = time.time()
    today = time.strftime("%Y-%m-%d", time.gmtime(now))
    responder = server(recording(tool("GET /news", result={"on": today}), tool("GET /day/2020-02-02")))
    statuses = []
    for days in (0, 7):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        statuses += [send(responder, str(days), line)[0] for line in ("GET /news", f"GET /day/{today}")]

    assert statuses == [200, 200, 200, 400]


def test_only_a_runs_name_and_its_own_ids_are_left_out_of_a_key():
    keys = RequestKeys([Recording("shop", SHOP, Settings(), 0).baseline], ())

    def key(body, *headers):
        return keys.of(Request("POST", "/search", Headers.of(headers), body.encode()), {})

    one, other = str(uuid.uuid4()), str(uuid.uuid4())
    assert key(one, ("Replay-Run", "a")) == key(other, ("replay-run", "b"))
    bodies = [one, OWN, GIVEN, f"{one} {one}", f"{one} {other}", f"{one} ", f" {one}"]
    assert (
        len({*map(key, bodies), key(one, ("Idempotency-Key", one)), key(one, ("Idempotency-Key", other))})
        == 9
    )
    assert key(json.dumps({one: 1})) is None
