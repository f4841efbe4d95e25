"""Which ids and times may differ from the recording, and which are data."""

import time
from dataclasses import replace

import pytest

from replay.playback.masks import Masks
from replay.playback.origins import response_values
from replay.settings import schema
from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange, Message
from replay.traffic.http import Headers, Response
from tests.support.builders import RECORDED_AT, Play, model, question, recording, request, tool, user

A, B, C, D = (f"{digit * 8}-52f4-4d0e-9a77-3c1d8e5f2b60" for digit in "abcd")


def served(play, *asked):
    return play.send(request(*asked)).exchange.served


def test_one_made_up_id_may_not_become_two():
    play = Play(recording(tool("POST /moves", {"from": A, "to": A})))

    assert served(play, "POST /moves", {"from": B, "to": C}).label == "aligned"
    assert served(play, "POST /moves", {"from": B, "to": B}).label == "exact"


def test_an_id_that_proved_constant_is_not_made_afresh_in_a_retry():
    pay = tool("POST /pay", {"account": A})
    play = Play(recording(pay), "http.status@1").send_all(pay)

    assert served(play, "POST /pay", {"account": B}).label == "aligned"


def test_an_id_that_only_a_faulty_response_gave_is_not_the_agents_own():
    order = tool("GET /order", result={"note": "none"})
    play = Play(recording(order, tool("POST /pay", {"ref": A})), f"json.set@1,path=$.note,value={B}")

    assert play.send(order.request).result == {"note": B}
    assert served(play, "POST /pay", {"ref": B}).label == "aligned"
    assert served(play, "POST /pay", {"ref": C}).label == "exact"


def test_an_id_that_the_model_gave_compares_exactly():
    told = model(question(user("Hi")), f"Pay {A}")
    play = Play(recording(told, tool("POST /pay", {"to": A}))).send_all(told)

    assert served(play, "POST /pay", {"to": B}).label == "aligned"


def test_a_given_date_fits_itself_beside_an_id_that_differs():
    order = tool("GET /order", result={"due": "2021-03-04"})
    play = Play(recording(order, tool("POST /book", {"day": "2021-03-04", "ref": A}))).send_all(order)

    assert served(play, "POST /book", {"day": "2021-03-04", "ref": B}).label == "exact"


@pytest.mark.parametrize(
    ("age", "label"), [(0, "exact"), (86_399, "exact"), (86_400, "aligned"), (-86_400, "aligned")]
)
def test_a_given_epoch_time_is_data_once_it_is_a_day_from_the_recording(age, label):
    then = int(RECORDED_AT - age)
    order = tool("GET /order", result={"at": then})
    play = Play(recording(order, tool("POST /notes", {"at": then}))).send_all(order)

    assert served(play, "POST /notes", {"at": int(time.time())}).label == label


@pytest.mark.parametrize(
    ("day", "label"), [(12, "aligned"), (13, "exact"), (14, "exact"), (15, "exact"), (16, "aligned")]
)
def test_a_given_date_may_be_the_agents_today_in_any_time_zone(day, label):
    order = tool("GET /order", result={"on": f"2023-11-{day}"})
    play = Play(recording(order, tool("POST /notes", {"on": f"2023-11-{day}"}))).send_all(order)

    assert served(play, "POST /notes", {"on": "2031-01-01"}).label == label


def test_a_local_port_may_differ_even_if_a_response_gave_it():
    found = tool("GET /where", result={"at": "localhost:4001"})
    play = Play(recording(found, tool("POST /hooks", {"to": "localhost:4001"}))).send_all(found)

    assert served(play, "POST /hooks", {"to": "localhost:5999"}).label == "exact"


def test_a_clock_that_repeats_a_reading_moves_on_to_the_next_response():
    polls = [tool("POST /search", {"at": at}) for at in ("10:00:01", "10:00:02")]
    play = Play(recording(*polls))

    assert [served(play, "POST /search", {"at": "10:00:01"}).source for _ in polls] == [1, 2]


def test_an_unanswered_request_with_the_very_same_time_goes_first():
    play = Play(recording(*(tool("POST /search", {"at": at}) for at in ("10:00:01", "10:00:02"))))

    assert served(play, "POST /search", {"at": "10:00:02"}).source == 2


def test_a_request_that_repeats_its_id_is_a_repeat_and_not_the_next_write():
    first, second = (tool("POST /pay", {"ref": ref, "at": "10:00:01"}) for ref in (A, B))
    play = Play(recording(first, second))

    replies = [play.send(first.request).exchange.served for _ in range(2)]

    assert [(each.source, each.beyond) for each in replies] == [(1, False), (1, True)]


def test_a_recording_without_a_date_is_still_matched():
    play = Play(replace(recording(tool("POST /pay", {"ref": A})), created=0.0))

    assert served(play, "POST /pay", {"ref": D}).label == "exact"


def test_a_masked_field_may_hold_another_of_its_name():
    masks = Masks(schema.Masks(fields=("$..trace",)))

    assert masks.without_fields({"trace": {"trace": 1}, "n": 2}) == {"trace": "*", "n": 2}


def test_an_id_in_a_models_envelope_gives_the_agent_nothing():
    told = model(question(user("Hi")), "Hello")
    headers = Headers.of([*told.response.headers, ("x-request-id", A)])
    told = replace(told, response=replace(told.response, headers=headers))
    play = Play(recording(told, tool("POST /pay", {"ref": A}))).send_all(told)

    assert served(play, "POST /pay", {"ref": B}).label == "exact"


def test_a_websocket_gives_only_what_the_server_says():
    messages = (Message(from_client=True, data=A.encode()), Message(from_client=False, data=B.encode()))
    decoded = decode(Exchange(request("GET /live"), Response(101), messages=messages))

    assert [value.text for value in response_values(decoded, Masks(schema.Masks()))] == [B]


def test_a_time_in_a_response_is_not_rewritten_to_the_agents_clock():
    play = Play(recording(tool("POST /notes", {"at": "10:00:01"}, {"opens": "10:00:01"})))

    assert play.send(request("POST /notes", {"at": "17:30:00"})).result == {"opens": "10:00:01"}


def test_an_amount_keeps_its_cents():
    assert (
        served(Play(recording(tool("POST /pay", {"n": 49.25}))), "POST /pay", {"n": 49.75}).label == "aligned"
    )


def test_a_given_id_fits_itself_beside_a_time_that_differs():
    order = tool("GET /order", result={"id": A})
    play = Play(recording(order, tool("POST /pay", {"order": A, "at": "10:00:01"}))).send_all(order)

    assert served(play, "POST /pay", {"order": A, "at": "17:30:00"}).label == "exact"


def test_two_made_up_ids_may_not_become_one_across_requests():
    play = Play(recording(tool("POST /carts", {"id": A}), tool("POST /lists", {"id": B})))

    assert [served(play, f"POST /{path}", {"id": C}).label for path in ("carts", "lists")] == [
        "exact",
        "aligned",
    ]


def test_an_id_that_came_unchanged_once_may_not_change_later():
    play = Play(recording(tool("POST /pay", {"ref": A})))

    assert [served(play, "POST /pay", {"ref": ref}).label for ref in (A, B)] == ["exact", "aligned"]


def test_an_id_stays_the_agents_own_after_a_response_has_echoed_it():
    order = tool("GET /order", result={"note": "none"})
    run = recording(tool("POST /carts", {"id": A}), order, tool("POST /lists", {"id": B}))
    play = Play(run, f"json.set@2,path=$.note,value={D}").send_all(tool("POST /drafts", {"id": D}), order)

    assert served(play, "POST /lists", {"id": D}).label == "exact"


@pytest.mark.parametrize(("path", "label"), [("pay", "aligned"), ("customers", "exact")])
def test_a_customer_is_made_up_only_by_the_write_that_creates_one(path, label):
    play = Play(recording(tool(f"POST /{path}", {"CustomerId": A, "account": 7})))

    assert served(play, f"POST /{path}", {"CustomerId": B, "account": 7}).label == label


def test_a_changed_id_is_shown_as_the_difference():
    order = tool("GET /order", result={"id": A})
    play = Play(recording(order, tool("POST /pay", {"order": A}))).send_all(order)

    assert [each.path for each in served(play, "POST /pay", {"order": B}).differences] == ["body.order"]


def test_an_id_that_the_recording_gave_later_is_not_taken_for_a_made_up_one():
    play = Play(recording(tool("POST /pay", {"ref": A}), tool("GET /order", result={"id": B})))

    assert served(play, "POST /pay", {"ref": B}).label == "aligned"
