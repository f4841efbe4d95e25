"""Users at once, in every order of their requests, and the sorter that tells them apart."""

import json
from dataclasses import dataclass, replace
from itertools import count, islice
from random import Random

import pytest

from replay.trace.conversations.sorter import Sorter
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.support.builders import answered, call, called, model, question, tool, user

SYSTEM = {"role": "system", "content": "You are a shop's clerk. If lost, say: I do not know that."}
USERS = ("ann", "bob", "cy")


@dataclass(eq=False)
class Entry:
    whole: Exchange
    owner: str
    is_inbound: bool = False
    has_ended: bool = False
    heard_at: float = 0.0

    @property
    def request(self):
        return self.whole.request

    def exchange(self):
        return self.whole if self.has_ended else replace(self.whole, response=Response(0))


def out(exchange, owner):
    yield (entry := Entry(exchange, owner))
    yield entry


def visit(exchange, owner, work=()):
    yield (entry := Entry(exchange, owner, is_inbound=True))
    yield from work
    yield entry


def refund(name, text, order, history=None, ids=True):
    """The service's own requests for one message."""
    messages = history if history is not None else []
    messages += [*([] if messages else [SYSTEM]), user(text)]
    for tool_name, line, body, result in (
        ("get_order", f"GET /orders/{order}", None, {"id": order, "total": 4900}),
        ("issue_refund", "POST /refunds", {"order_id": order, "amount": 4900}, {"id": f"re_{name}77"}),
    ):
        asked = call(tool_name, f"call_{name * ids}_{len(messages)}", **(body or {"order_id": order}))
        yield from out(model(question(*messages), "", asked), name)
        yield from out(tool(line, body, result), name)
        messages += [called(asked), answered(asked, result)]
    yield from out(model(question(*messages), answer(name, order)), name)
    messages.append({"role": "assistant", "content": answer(name, order)})


def answer(name, order):
    return f"I have refunded order {order}, {name}."


def chat(name, order, text=None, sent=(), history=None, line="POST /chat", **headers):
    text = text or f"Please refund order {order}."
    request = tool(line, {"text": text, **dict(sent)}, {"reply": answer(name, order)}, **headers)
    return visit(request, name, refund(name, text, order, history))


def sort(scripts, seed):
    """The entries of each conversation, and under None those that were kept apart."""
    places, names, random = {}, count(), Random(seed)

    def join(part, whole):
        places.update({entry: whole for entry, place in places.items() if place == part})

    sorter, scripts = Sorter(places.__setitem__, join), list(scripts)
    while scripts:
        script = random.choice(scripts)
        if (entry := next(script, None)) is None:
            scripts.remove(script)
        elif entry in places:
            entry.has_ended = True
            sorter.end(entry)
        else:
            found = sorter.find(entry)
            places[entry] = next(names) if found is None and sorter.opens(entry) else found
            sorter.begin(entry, places[entry])
    groups = {}
    for entry, place in places.items():
        groups.setdefault(place, []).append(entry.owner)
    return groups


def one_message(name, order):
    return chat(name, order)


def no_inbound(name, order):
    return refund(name, f"Please refund order {order}.", order)


def equal_call_ids(name, order):
    return refund(name, f"Please refund order {order}.", order, ids=False)


def equal_words(name, order):
    return chat(name, order, "Refund my last order, please.", authorization=f"Bearer {name}")


def given_id(name, order):
    made, history = f"conv_{name}_12345", []
    yield from visit(tool("POST /conversations", {}, {"id": made}), name)
    yield from chat(name, order, history=history, line=f"POST /conversations/{made}/messages")
    yield from chat(name, f"{order}9", "yes", history=history, line=f"POST /conversations/{made}/messages")


def counted_id(name, order):
    made = USERS.index(name) + 1
    yield from visit(tool("POST /tickets", {}, {"id": made}), name)
    yield from chat(name, order, line=f"POST /tickets/{made}/replies")


def chosen_id(name, order):
    history = []
    for each in (order, f"{order}9"):
        yield from chat(name, each, sent={"session_id": name}, history=history)


def history_in_the_service(name, order):
    history = []
    yield from chat(name, order, history=history)
    yield from chat(name, f"{order}9", "yes", history=history)


def history_in_the_client(name, order):
    history = []
    yield from chat(name, order, history=history)
    yield from chat(name, f"{order}9", sent={"history": json.loads(json.dumps(history[1:]))}, history=history)


def background_job(name, order):
    text, job = f"Please refund order {order}.", f"job-{name}-0001"
    yield from visit(tool("POST /jobs", {"text": text}, {"job_id": job}), name)
    yield from refund(name, text, order)
    yield from out(model(question(user(f"Give this a title: {text}")), "A refund"), name)
    yield from out(tool("POST /notify", {"job": job}), name)
    yield from visit(tool(f"GET /jobs/{job}", None, {"reply": answer(name, order)}), name)


def lookups(name, order):
    """A tool with no arguments, one with everybody's, a failed attempt and a sub-agent."""
    messages = [SYSTEM, user(f"What can I do about {order}?")]
    task = f"Find out what became of {order} and why"

    def work():
        yield from out(replace(model(question(*messages)), response=Response(503)), name)
        for asked, inner, result in (
            (call("get_balance", f"call_{name}_1"), "GET /balance", {"balance": order[2:]}),
            (call("search", f"call_{name}_2", q="refund policy"), "GET /search?q=refund+policy", ["30 days"]),
            (call("delegate", f"call_{name}_3", task=task), None, "It was lost."),
        ):
            yield from out(model(question(*messages), "", asked), name)
            made = tool(inner, None, result) if inner else model(question(user(task)), result)
            # Equal requests with equal responses can stand for each other.
            yield from out(made, "any" if asked.name == "search" else name)
            messages.extend([called(asked), answered(asked, result)])
        yield from out(model(question(*messages), "I do not know that."), name)

    return visit(tool("POST /chat", {"text": messages[1]["content"]}), name, work())


@pytest.mark.parametrize(
    "script",
    [
        *(one_message, no_inbound, equal_call_ids, equal_words, given_id, counted_id, chosen_id),
        *(history_in_the_service, history_in_the_client, background_job, lookups),
    ],
)
def test_three_users_at_once_give_three_whole_conversations(script):
    for seed in range(4):
        groups = sort([script(name, f"A-10{at}") for at, name in enumerate(USERS)], seed)

        assert sorted(sorted(set(owners) - {"any"}) for owners in groups.values()) == [[u] for u in USERS]
        assert None not in groups
        assert len({len(owners) for owners in groups.values()}) == 1


def test_what_carries_nothing_of_anybody_is_kept_apart():
    def own_work():
        for number in range(4):
            yield from out(tool("POST /heartbeat", {"n": number, "load": 4900}), "service")
            yield from out(
                tool("GET /customers/me", None, {"name": "Dee", "plan": "the annual gold plan"}), "dee"
            )
            yield from out(model(question(SYSTEM, user("Give this conversation a title.")), "Hi"), "service")

    def users():
        for at, name in enumerate(USERS):
            script = chat(name, f"A-10{at}", f"I have the annual gold plan. Refund A-10{at}.")
            yield script

    for seed in range(4):
        scripts = list(users())
        # Every user has come before the service begins its own work.
        first = [next(each) for each in scripts]

        def in_turn(first=first, scripts=scripts, seed=seed):
            yield from first
            rest, random = [*scripts, own_work()], Random(seed)
            while rest:
                script = random.choice(rest)
                yield from [entry] if (entry := next(script, None)) else rest.remove(script) or ()

        groups = sort([in_turn()], seed)

        assert set(groups.pop(None)) == {"service", "dee"}
        assert sorted(owners for owners in groups.values() if owners != ["service"]) == [
            [u] * 6 for u in USERS
        ]


def test_a_lone_user_has_what_is_done_while_they_wait_but_not_the_services_routine():
    def script():
        yield from out(tool("POST /heartbeat"), "service")
        work = (*out(tool("GET /config"), "ann"), *out(tool("POST /heartbeat"), "service"))
        yield from visit(tool("POST /chat", {"text": "hi"}), "ann", work)

    assert sort([script()], 0) == {None: ["service"] * 2, 0: ["ann"] * 2}


def test_one_id_under_two_logins_is_two_conversations():
    scripts = [
        chat(name, f"A-10{at}", sent={"session": "default"}, authorization=f"Bearer {name}")
        for at, name in enumerate(USERS)
    ]

    assert sorted(sort(scripts, 0).values()) == [[name] * 6 for name in USERS]


def test_an_agent_may_go_on_before_the_stream_that_asked_it_to_has_closed():
    sorter = Sorter(None, None)
    asking, _, lookup = list(islice(refund("ann", "Please refund order A-100.", "A-100"), 3))
    sorter.begin(asking, "ann")
    assert sorter.find(lookup) is None

    asking.has_ended, asking.heard_at = True, 1.0

    assert sorter.find(lookup) == "ann"
