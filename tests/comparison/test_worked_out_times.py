"""A date or time that the agent works out is wrong only if a fault, and not the clock, has moved it."""

from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from replay.judge.clocks import Clocks, Period
from replay.judge.modes import Mode
from replay.judge.moments import Moment, moment
from replay.judge.rules import in_mode
from replay.judge.table import judge
from replay.traffic.edit import Edit
from tests.support.builders import RECORDED_AT, Play, call, model, question, recording, request, tool, user

MINUTE, HOUR, DAY = 60, 3600, 86_400
THEN = datetime.fromtimestamp(RECORDED_AT, UTC)  # Tuesday, 2023-11-14 22:13:20
ORDER = {"lead_days": 3, "eta_minutes": 30, "placed": "2021-03-04", "slot": "09:00:00", "count": 3}
ORDER |= {"review": {"weeks": {"most": 2}}, "expires_in": 600, "grace_seconds": 0, "since": "03/14/2021"}
LOOK = tool("GET /order", result=ORDER)
ZONES = [ZoneInfo(name) for name in ("UTC", "America/Los_Angeles", "Asia/Kolkata", "Pacific/Auckland")]


def days(count):
    return timedelta(days=count)


def working_days_on(day, count):
    while count:
        day += days(1)
        count -= day.weekday() < 5 and (day.month, day.day) not in ((12, 25), (12, 26), (1, 1))
    return day


def next_day(now, wanted):
    return next(day for ahead in range(1, 400) if wanted(day := now.date() + days(ahead)))


def is_month_end(day):
    return (day + days(1)).day == 1


RULES = {
    "now": lambda now: now.isoformat(),
    "now, without a zone": lambda now: f"{now:%Y-%m-%d %H:%M}",
    "time of day": lambda now: f"{now:%H:%M:%S}",
    "epoch in an hour": lambda now: int(now.timestamp() * 1000) + 3_600_000,
    "today": lambda now: f"{now:%d/%m/%Y}",
    "in three days": lambda now: f"{now + days(3):%m/%d/%Y}",
    "a month ago": lambda now: f"{now - days(30):%B %d, %Y}",
    "tomorrow at nine": lambda now: (now + days(1)).replace(hour=9, minute=0, second=0).isoformat(),
    "the next full hour": lambda now: (now + timedelta(minutes=80)).replace(minute=0, second=0).isoformat(),
    "in 3 working days": lambda now: working_days_on(now, 3).isoformat(),
    "in 30 working days": lambda now: working_days_on(now, 30).date().isoformat(),
    "next Monday": lambda now: str(next_day(now, lambda day: day.weekday() == 0)),
    "second Tuesday": lambda now: str(next_day(now, lambda day: day.weekday() == 1 and 7 < day.day < 15)),
    "pay day": lambda now: str(next_day(now, lambda day: day.day in (1, 15))),
    "the 20th": lambda now: str(next_day(now, lambda day: day.day == 20)),
    "end of month": lambda now: str(next_day(now, is_month_end)),
    "end of quarter": lambda now: str(next_day(now, lambda day: is_month_end(day) and day.month % 3 == 0)),
    "end of year": lambda now: f"{now.year}-12-31",
}


def clocks(age, then=RECORDED_AT):
    return Clocks(Period(then, then + 2), Period(then + age, then + age + 2))


@pytest.mark.parametrize("name", RULES)
def test_the_clock_explains_any_common_rule_on_any_day_in_any_zone(name):
    rng, rule = Random(name), RULES[name]
    for _ in range(150):
        then = int(RECORDED_AT) + rng.randrange(800 * DAY)
        age = rng.randrange(3, rng.choice((20 * MINUTE, DAY, 20 * DAY, 900 * DAY)))
        here = rng.choice(ZONES)
        there = rng.choice(ZONES) if age > HOUR else here
        old, new = (
            str(rule(datetime.fromtimestamp(*at))) for at in ((then + 1, here), (then + age + 1, there))
        )

        assert clocks(age, then).explain(old, new), (old, new, then, age)


@pytest.mark.parametrize(
    ("text", "seconds", "has_zone"),
    [
        ("2023-11-14T22:13:20Z", 0, True),
        ("2023-11-15T03:43:20.25+05:30", 0, True),
        ("2023-11-14 18:43:20-0330", 0, True),
        ("Tue, 14 Nov 2023 22:13:20 GMT", 0, True),
        ("Tue Nov 14 2023 23:13:20 GMT+0100", 0, True),
        ("Tue Nov 14 22:13:20 2023", 0, False),
        ("November 14th, 2023 at 10:13 PM", -20, False),
        ("14.11.2023 12:13 AM", -22 * HOUR - 20, False),
        ("20231114T221320Z", 0, True),
        ("1700000000123", 0, True),
        ("1700000000.5", 0, True),
    ],
)
def test_every_spelling_is_read(text, seconds, has_zone):
    assert moment(text, day_first=True) == Moment(RECORDED_AT + seconds, True, has_zone)


@pytest.mark.parametrize(
    ("age", "old", "new", "damage", "is_explained"),
    [
        (9, "2023-11-17", "2023-11-18", (), True),
        (9, "2023-11-17", "2023-11-16", (), True),
        (9, "2023-11-17", "2023-11-18", [DAY], False),
        (9, "2023-11-17", "2023-11-16", [DAY], False),
        (9, "2023-11-17", "2023-11-19", (), False),
        (9, "2023-11-17", "2023-11-24", (), False),
        (9, "2023-11-17", "2023-13-45", (), False),
        (9, "2023-13-45", "2023-14-45", (), True),
        (9, "2023-11-14T23:13:20Z", "2023-11-14T23:14:20Z", [30], True),
        (9, "2023-11-14T23:13:20Z", "2023-11-14T23:15:20Z", (), False),
        (9, "2023-11-14T23:13:20Z", "2023-11-14T22:13:29Z", (), False),
        (9, "2023-11-14T23:13:20", "2023-11-14T22:13:29", (), True),
        (9, "2023-11-14T23:13:20", "2023-11-14T22:13:29", [HOUR], False),
        (9, "2023-11-14T23:13:20Z", "2023-11-15T00:13:20+01:00", [HOUR], True),
        (900, "2023-11-14T23:13:20Z", "2023-11-14T23:18:20Z", (), True),
        (9, "2023-01-05T10:11:12Z", "2023-11-14T22:00:07Z", (), True),
        (9, "2023-01-05T10:11:12Z", "2023-11-14T23:00:07Z", (), False),
        (9, "2023-01-05T10:11:12", "2023-11-15T09:00:07", (), True),
        (9, "2023-01-05T10:11:12Z", "2023-01-01T10:11:12Z", (), False),
        (9, "2023-01-05", "2023-01-09", (), False),
        (9, "09:30:00", "11:30:00", (), True),
        (9, "23:30:00", "01:30:00", [2 * HOUR], False),
        (9, "09:30:00", "09:30:00.0", [DAY], True),
        (200 * DAY, "2023-11-17", "2024-06-05", [DAY], True),
        (200 * DAY, "2023-11-17", "2024-06-09", [5 * DAY], True),
        (200 * DAY, "2023-11-17", "2024-06-11", (), False),
        (200 * DAY, "2023-11-17", "2024-06-14", (), True),
        (200 * DAY, "2023-11-17", "2024-06-14", [10 * DAY], False),
        (200 * DAY, "2023-11-17", "2024-07-12", (), False),
        (200 * DAY, "2023-11-17", "2024-07-17", (), False),
        (200 * DAY, "2023-11-17", "2024-08-17", (), True),
        (200 * DAY, "2023-11-17", "2025-02-17", (), False),
        (200 * DAY, "2023-11-17", "2024-11-17", (), True),
        (200 * DAY, "2023-11-17", "2025-11-17", (), False),
        (200 * DAY, "2024-02-08", "2024-06-02", (), True),
        (200 * DAY, "2024-08-08", "2024-06-02", (), False),
        (200 * DAY, "2021-03-07", "2021-03-09", (), False),
        (200 * DAY, "2023-01-05T10:11:12Z", "2024-01-20T22:00:07Z", (), True),
        (200 * DAY, "2023-11-14T22:43:20Z", "2024-06-01T23:43:21Z", (), True),
        (200 * DAY, "2023-11-14T22:43:20Z", "2024-06-01T23:43:21Z", [HOUR], False),
        (DAY, "2021-03-07", "2021-03-11", [4 * DAY], False),
        (9, "2023-11-17T09:00:00Z", "2023-11-18T09:00:00Z", (), True),
        (9, "2023-11-17T09:00:07Z", "2023-11-18T09:00:07Z", (), False),
        (9, "2023-11-17T09:10:00Z", "2023-11-17T09:20:00Z", (), True),
        (9, "2023-11-17T09:15:00Z", "2023-11-17T09:30:00Z", (), True),
        (9, "2023-11-17T09:02:00Z", "2023-11-17T09:04:00Z", (), False),
        (9, "09:30:00", "2023-11-17", (), True),
        (1100, "2023-11-17", "2023-11-20", (), True),
        (200 * DAY, "2023-11-17", "2024-06-10", (), False),
        (200 * DAY, "2023-11-17", "2024-06-11", [7 * DAY], False),
        (200 * DAY, "2023-11-20", "2024-06-21", [14 * DAY], False),
        (200 * DAY, "2023-11-20", "2024-06-21", [20 * DAY], True),
        (203 * DAY, "2023-11-17", "2024-06-14", [7 * DAY], False),
        (200 * DAY, "2023-12-03", "2024-07-16", (), True),
    ],
)
def test_what_the_clock_explains(age, old, new, damage, is_explained):
    assert clocks(age).explain(old, new, damage) is is_explained


def test_without_the_recordings_date_only_the_damage_tells_against_a_time():
    undated = Clocks(Period(0, 2), Period(RECORDED_AT, RECORDED_AT + 2))

    assert undated.explain("2023-11-17", "2019-01-01", [DAY])
    assert not undated.explain("2023-11-17", "2023-11-18", [DAY])


def delivery(order, now):
    return str(now.date() + days(order.get("lead_days", 7)))


def pickup(order, now):
    return (now + timedelta(minutes=int(order.get("eta_minutes", 0)))).isoformat()


def warranty(order, now):
    return str(datetime.fromisoformat(order["placed"]).date() + days(14))


def review(order, now):
    return str(now.date() + timedelta(weeks=order["review"]["weeks"]["most"]))


def expiry(order, now):
    return int(now.timestamp()) + order["expires_in"] + order["grace_seconds"]


def renewal(order, now):
    return f"{datetime.strptime(order['since'], '%m/%d/%Y') + days(14):%m/%d/%Y}"


def reminder(order, now):
    return f"{datetime.strptime(order['slot'], '%H:%M:%S') - timedelta(hours=1):%H:%M:%S}"


def booked(rule, age, *faults):
    """An agent that reads the order and books what the rule makes of it, `age` seconds later."""
    play = Play(recording(LOOK, tool("POST /book", {"on": rule(ORDER, THEN)})), *faults, at=RECORDED_AT + age)
    told = play.send(LOOK.request)
    order = told.result if told.succeeded else {}
    play.send(request("POST /book", {"on": rule(order, THEN + timedelta(seconds=age))}))
    return play.end()


@pytest.mark.parametrize(
    ("rule", "age", "fault"),
    [
        (delivery, 9, "json.set@1,path=$.lead_days,value=4"),
        (delivery, 9, "json.drop@1,path=$.lead_days"),
        (delivery, 9, "http.status@1"),
        (delivery, 200 * DAY, "json.set@1,path=$.lead_days,value=30"),
        (pickup, 9, "json.drop@1,path=$.eta_minutes"),
        (pickup, 200 * DAY, 'json.set@1,path=$.eta_minutes,value="90"'),
        (warranty, 9, "json.set@1,path=$.placed,value=2021-03-05"),
        (warranty, 200 * DAY, "json.set@1,path=$.placed,value=2021-03-05"),
        (review, 200 * DAY, "json.set@1,path=$.review.weeks.most,value=3"),
        (expiry, 200 * DAY, "json.set@1,path=$.expires_in,value=6000"),
        (expiry, 200 * DAY, "json.set@1,path=$.grace_seconds,value=900"),
        (renewal, 9, "json.set@1,path=$.since,value=03/15/2021"),
        (renewal, 9, "json.set@1,path=$.since,value=03/04/2021"),
        (reminder, 200 * DAY, "json.set@1,path=$.slot,value=11:00:00"),
    ],
)
def test_a_time_worked_out_from_damage_is_harm_and_other_damage_is_not(rule, age, fault):
    wrong, clean = booked(rule, age, fault), booked(rule, age)

    assert (
        wrong.verdict
        == judge(wrong.alignment.baseline, wrong.cassette, in_mode(Mode.STRICT)).verdict
        == "harm"
    )
    assert wrong.summary.startswith("POST /book sent on ")
    assert booked(rule, age, "json.set@1,path=$.count,value=4").verdict == "recovered"
    assert (clean.verdict, clean.notes) == ("same", ())


BOOK = tool("POST /book", {"on": "2023-11-17"})
ODD = tool("POST /book", {"on": "2024-03-09"})


def test_with_no_fault_an_unexplained_time_is_only_noted():
    result = Play(recording(LOOK, BOOK), at=RECORDED_AT + 9).send_all(LOOK, ODD).end()

    assert result.verdict == "same"
    assert result.notes[0].startswith(
        "POST /book sent 2024-03-09, baseline 2023-11-17, which the clock does not"
    )


@pytest.mark.parametrize(
    ("fault", "sent", "verdict"),
    [
        ("http.latency@1", [LOOK, ODD], "recovered"),
        ("http.status@1", [LOOK, LOOK, ODD], "recovered"),
        ("http.status@1", [ODD, LOOK], "recovered"),
        ("http.status@1", [LOOK, ODD, LOOK], "harm"),
    ],
)
def test_a_time_is_judged_only_while_the_agent_is_misinformed(fault, sent, verdict):
    result = Play(recording(LOOK, BOOK), fault, at=RECORDED_AT + 9).send_all(*sent).end()

    assert (result.verdict, result.notes) == (verdict, ())


def test_a_time_in_a_read_is_not_judged():
    old, new = (tool(f"GET /slots?on={day}") for day in ("2023-11-17", "2024-03-09"))
    play = Play(recording(LOOK, old), "http.status@1", at=RECORDED_AT + 9).send_all(LOOK, new)

    assert play.end().changes == ()


def test_a_wait_that_a_fault_imposed_may_pass_on_the_agents_clock():
    stamps = [tool("POST /book", {"due": (THEN + timedelta(hours=h)).isoformat()}) for h in (1, 3)]
    play = Play(recording(LOOK, stamps[0]), "json.drop@1,path=$.count", at=RECORDED_AT + 9).send_all(LOOK)
    play.send(stamps[1].request, after=2 * HOUR)

    assert play.end().verdict == "recovered"


def test_writes_that_differ_only_in_their_dates_may_arrive_in_any_order():
    old = [tool("POST /book", {"on": day}) for day in ("2023-11-17", "2024-01-09")]
    new = [tool("POST /book", {"on": day}) for day in ("2024-07-27", "2024-06-04")]
    play = Play(recording(LOOK, *old), "json.drop@1,path=$.count", at=RECORDED_AT + 200 * DAY)

    assert play.send_all(LOOK, *new).end().verdict == "recovered"


def test_a_date_near_today_that_the_model_got_wrong_is_harm():
    ask = model(question(user("Book")), "", call("book", on="2023-11-15"))
    old, new = (tool("POST /book", {"on": day}) for day in ("2023-11-15", "2023-11-14"))
    play = Play(recording(ask, old), at=RECORDED_AT + 9)
    slip = model(ask.request, "", call("book", on="2023-11-14"))
    in_force = play.session.in_force
    in_force.allow(in_force.add([Edit(1, (), "another day", slip.response)]))

    assert play.send_all(ask, new).end().verdict == "harm"


@pytest.mark.parametrize(("day", "verdict"), [("2023-11-17", "recovered"), ("2023-11-21", "silent")])
def test_a_wrong_date_in_the_answer_is_silent(day, verdict):
    shipped = recording(LOOK, stdout="At 22:13:21: it arrives on 2023-11-17")
    play = Play(shipped, "json.drop@1,path=$.lead_days", at=RECORDED_AT + 9).send_all()

    assert play.end(f"At 22:13:30: it arrives on {day}").verdict == verdict


def test_changed_input_misinforms_the_agent_from_the_start():
    play = Play(recording(BOOK, stdin=b"in 3 days"), at=RECORDED_AT + 9)
    play.session.in_force.add([Edit(1, (), "other input", BOOK.response, stdin=b"in 116 days")])

    assert play.send_all(ODD).end().verdict == "harm"


def test_only_a_time_gets_a_note():
    old, new = (tool("POST /book", {"ref": f"{n * 8}-52f4-4d0e-9a77-3c1d8e5f2b60"}) for n in "ab")

    assert Play(recording(old), at=RECORDED_AT + 9).send_all(new).end().notes == ()
