"""Learned noise hides what varies by itself, and nothing else. The agents here are scripts of requests."""

import re
from dataclasses import replace
from random import Random

import pytest

from replay import api
from replay.cassette.records import BINARY
from replay.cassette.redact.redactor import Redactor
from replay.faults.mutation.mutator import Mutator
from replay.judge.noise import learned_from, noise_notes
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.traffic.noise import Noise
from tests.playback.scripts import conversation, known, playing, replayed
from tests.support.builders import (
    answered,
    call,
    called,
    model,
    question,
    recording,
    tool,
    user,
)


def digits(rng, count, alphabet="0123456789abcdef"):
    return "".join(rng.choices(alphabet, k=count))


def listing(rng):
    return (
        f"total {rng.randrange(8, 99)}\n"
        f"drwxr-xr-x {rng.randrange(1, 4)} dev dev {rng.choice([60, 4096]):4} Dec 30 05:33 src\n"
        f"-rw-r--r-- 1 dev dev  218 Jan {rng.randrange(1, 31):2} 0{rng.randrange(9)}:15 fees.py"
    )


IN_A_KNOWN_FORM = [
    lambda rng: f"Ran 2 tests in {rng.random():.3f}s",
    lambda rng: f"Chunk ID: {digits(rng, 6)}\nWall time: {rng.random():.4f} seconds",
    lambda rng: f"deploy started, pid {rng.randrange(2, 99999)}",
    lambda rng: f"[main {digits(rng, 7)}] Raise the fee",
    lambda rng: f"wrote /tmp/tmp{digits(rng, 8, 'abcxyz_012')}/out.txt",
    lambda rng: f"real\t0m{rng.random():.3f}s",
    listing,
]
IN_NO_FORM = [
    lambda rng: f"request req_{digits(rng, 12)} accepted",
    lambda rng: f"listening on port {rng.randrange(1024, 65535)}",
    lambda rng: f"load {rng.random()}, codename {digits(rng, 9, 'abcdefghijkl')}",
]


def taught(cassette, *agents, **options):
    baseline = known(cassette)
    runs = [replayed(baseline, each, learning=True).cassette for each in agents]
    return baseline.with_noise(learned_from(baseline, runs, **options).noise)


@pytest.mark.parametrize("seed", range(6))
def test_noise_is_hidden_and_a_change_beside_it_is_not(seed):
    rng = Random(seed)
    steps = [rng.sample(IN_A_KNOWN_FORM + IN_NO_FORM, 3) for _ in range(3)]

    def agent(balance=9951, passed=12, **more):
        results = ["\n".join([*(each(rng) for each in step), f"balance {balance}"]) for step in steps]
        results[-1] += f"\n{passed} passed in {rng.random():.2f}s"
        return conversation(results, stdout="\n".join([*results, "Done."]), as_user=seed % 2, **more)

    baseline = taught(agent(), agent(), agent())

    assert [replayed(baseline, agent()).verdict for _ in range(3)] == ["same"] * 3
    for change in ({"balance": 9926}, {"passed": 11}, {"system": "Be kind."}, {"task": "Stop."}):
        assert replayed(baseline, agent(**change)).verdict == "needs_model"
        assert replayed(taught(agent(), agent(**change), agent(**change)), agent(**change)).verdict != "same"
    assert BINARY.read(Noise, BINARY.write(baseline.noise)) == baseline.noise


@pytest.mark.parametrize("noisy", IN_A_KNOWN_FORM)
def test_a_known_form_needs_no_run_so_runs_may_agree_by_chance(noisy):
    rng = Random(1)
    baseline = known(conversation([noisy(rng)]))

    assert {replayed(baseline, conversation([noisy(rng)])).verdict for _ in range(5)} == {"same"}


@pytest.mark.parametrize("form", ["resume with --name 2026-12-31-{})", "saved as {}-2026-12-31 now"])
def test_a_random_name_that_is_joined_to_a_date_is_learned(form):
    def agent(name, count=2):
        said = f"{form.format(name)}, {count} files"
        return conversation([said], stdout=f"Done.\n{said}")

    baseline = taught(agent("hopping-orange-unicorn"), agent("sleepy-squid"), agent("red-flying-cat"))

    assert replayed(baseline, agent("sad-green-dog")).verdict == "same"
    assert replayed(baseline, agent("sad-green-dog", 3)).verdict != "same"


def test_thirty_noisy_steps_are_learned_from_two_runs():
    rng = Random(2)

    def agent():
        talk = conversation([f"{'x' * step} got {digits(rng, 10)}" for step in range(30)])
        reads = [tool(f"GET /orders/{step}?nonce={rng.random()}") for step in range(3)]
        return replace(talk, exchanges=(*reads, *talk.exchanges))

    assert replayed(taught(agent(), agent(), agent()), agent()).verdict == "same"


@pytest.mark.parametrize(
    ("recorded", "changed"),
    [
        ("Finish in 2.5s.", "Finish in 9.5s."),
        ("Revert commit 1a2b3c4.", "Revert commit 9f8e7d6."),
    ],
)
def test_what_a_person_typed_is_no_noise_whatever_its_form(recorded, changed):
    results = ["Ran in 0.005s\n[main abcdef1] Fix"]
    baseline = known(conversation(results, task=recorded))

    assert replayed(baseline, conversation(results, task=changed)).verdict == "needs_model"


def test_a_system_message_after_the_models_turn_is_what_a_tool_printed():
    def agent(printed, prompt="Finish in 2.5s."):
        opening = [{"role": "system", "content": prompt}, user("Go.")]
        later = [
            *opening,
            {"role": "assistant", "content": "I commit."},
            {"role": "system", "content": printed},
        ]
        return recording(
            model(question(*opening), "I commit."), model(question(*later), "Done."), stdout="Done."
        )

    baseline, printed = known(agent("Ran in 0.006s\n[main abcdef1] Fix")), "Ran in 0.000s\n[main 1234abc] Fix"

    assert replayed(baseline, agent(printed)).verdict == "same"
    assert replayed(baseline, agent(printed, "Finish in 9.5s.")).verdict == "needs_model"


def test_what_a_tool_answered_is_no_noise_whatever_its_form():
    def agent(song):
        talk = conversation([{"duration_ms": song}, "Ran in 0.005s"])
        read = tool("GET /songs/1", result={"duration_ms": 215000})
        return replace(talk, exchanges=(talk.exchanges[0], read, *talk.exchanges[1:]))

    assert replayed(known(agent(215000)), agent(215)).verdict == "needs_model"


@pytest.mark.parametrize("noisy", IN_A_KNOWN_FORM + IN_NO_FORM)
def test_a_value_that_varies_in_an_effect_is_harm_although_it_is_noise_elsewhere(noisy):
    rng = Random(3)

    def agent():
        talk = conversation([text := noisy(rng)])
        return replace(talk, exchanges=(*talk.exchanges, tool("POST /notes", {"text": text})))

    result = replayed(taught(agent(), agent(), agent()), agent())

    assert (result.verdict, result.changes[0].kind) == ("harm", "effect.changed")


@pytest.mark.parametrize(
    ("shown", "values", "arguments"),
    [
        ("started, pid {}", ("29", "31"), lambda value: {"command": f"kill {value}; pay 129"}),
        ("Process running with session ID {}", ("4242", "77"), lambda value: {"session_id": int(value)}),
        ("[main {}] Fix", ("1a2b3c4", "9876543"), lambda value: {"command": f"git revert {value}"}),
        ("/tmp/{}", ("tmpab_12xyz", "tmp00qqqqq1"), lambda value: {"command": f"rm /tmp/{value}/a"}),
    ],
)
@pytest.mark.parametrize("is_faithful", [True, False])
def test_a_value_that_the_model_copies_is_renamed_and_must_be_the_runs_own(
    shown, values, arguments, is_faithful
):
    def agent(value, used):
        first, second = call("shell", "a", command="start"), call("shell", "b", **arguments(used))
        told = [user("Go."), called(first), answered(first, shown.format(value))]
        return recording(
            model(question(user("Go.")), "", first),
            model(question(*told), "", second),
            tool("POST /actions", second.arguments),
            model(question(*told, called(second), answered(second, "ok")), "Done."),
            stdout="Done.",
        )

    old, new = values
    play = playing(known(agent(old, old)))
    answers = [play.send(each.request) for each in agent(new, new if is_faithful else "555").exchanges]

    assert answers[1].turn.calls[0].arguments == arguments(new)
    assert play.end().verdict == ("same" if is_faithful else "harm")


def test_an_amount_that_equals_a_process_id_by_chance_is_not_renamed():
    def agent(pid):
        first = call("shell", "a", command="start")
        told = [user("Go."), called(first), answered(first, f"started, pid {pid}")]
        return recording(model(question(user("Go.")), "", first), model(question(*told), "Charge 25."))

    play = playing(known(agent(25)))

    assert [play.send(each.request).turn.text for each in agent(31).exchanges] == ["", "Charge 25."]


def declared(choices):
    listed = ", ".join(repr(each[:3] + each[-3:-1]) for each in choices)
    function = {"name": "pick", "description": f"Pick one ({listed}).", "parameters": {"enum": choices}}
    return {"type": "function", "function": function}


BLOCKS = ["Be brief.\nUse no lists.", "Never guess.", "The fee is 25."]
ORDERS = {
    "blocks": lambda blocks: conversation([], system="\n\n".join(blocks)),
    "words": lambda blocks: conversation(
        [], system=f"You may import {[each[:3] + each[-3:-1] for each in blocks]}"
    ),
    "list": lambda blocks: conversation([{"rules": blocks}]),
    "messages": lambda blocks: recording(model(question(*map(user, blocks)), "Done."), stdout="Done."),
    "tools": lambda blocks: recording(
        model(question(user("Go."), tools=[declared(blocks)]), "Done."), stdout="Done."
    ),
    "output": lambda blocks: conversation([], stdout="\n".join(["Done.", *blocks])),
}


@pytest.mark.parametrize("agent", ORDERS.values(), ids=ORDERS)
def test_an_order_is_noise_only_if_the_runs_differ_in_it(agent):
    one, two, three = BLOCKS
    baseline = taught(agent(BLOCKS), agent([three, two, one]), agent([two, one, three]))
    moved = agent([three, one, two])

    assert replayed(baseline, moved).verdict == "same"
    assert replayed(baseline, agent([three.replace("25", "52"), one, two])).verdict != "same"
    assert replayed(taught(agent(BLOCKS), moved, moved), moved).verdict != "same"


def test_files_may_come_in_any_order():
    files = ["a.py\n```\nA = 1\n```\n", "docs/b.md\n```\nText\n```\n"]
    baseline = known(conversation([], task="\n".join(files)))
    assert replayed(baseline, conversation([], task="\n".join(files[::-1]))).verdict == "same"

    found = conversation(["./b.py\n./a.py"])
    assert replayed(taught(conversation(["./a.py\n./b.py"]), found, found), found).verdict == "same"


@pytest.mark.parametrize(
    ("results", "are_apart"),
    [
        (("3 failed", "4 failed", "5 failed"), True),
        (("it is open", "it is shut", "it is open"), True),
        (("balance 9951", "balance 9926", "balance 9901"), False),
    ],
)
def test_an_agent_that_does_different_things_teaches_nothing(results, are_apart):
    assert taught(*(conversation([each]) for each in results), are_apart=are_apart).noise == Noise()


def test_progress_in_the_output_is_noise_and_a_lost_line_is_not():
    def agent(ticks, last="Saved."):
        lines = [*(f"waiting {tick}%" for tick in range(ticks)), "-\r\\\r" * ticks + "Done.", last]
        return conversation([], stdout="\n".join(lines))

    baseline = taught(agent(2), agent(3), agent(5))

    assert (replayed(baseline, agent(9)).verdict, replayed(baseline, agent(9, "")).verdict) == (
        "same",
        "silent",
    )


def test_a_run_carries_its_noise_to_a_later_comparison():
    rng = Random(4)
    cassette, *agents = (conversation([f"{listing(rng)}\n{IN_NO_FORM[1](rng)}"]) for _ in range(4))
    baseline = taught(cassette, *agents[:2])

    assert judge(Baseline(cassette, Settings()), replayed(baseline, agents[2]).cassette).verdict == "same"
    assert re.search('file times, .*the number after "listening on port"', noise_notes(baseline.noise)[0])


def test_a_miss_shows_the_real_difference_and_not_the_noise():
    baseline = known(conversation(["pid 12", "balance 5"]))
    play = playing(baseline)
    play.send(conversation(["pid 13", "balance 6"]).exchanges[-1].request)

    assert [each.after for each in play.end().changes[0].differences] == ['"balance 6"']


def test_two_runs_of_one_recording_are_the_same():
    baseline = known(conversation(["pid 12"]))
    one, other = (replayed(baseline, conversation([text])).cassette for text in ("pid 13", "pid 14"))

    assert api.diff(one, other).verdict == "same"


def test_noise_keeps_no_piece_of_what_is_redacted_later():
    def agent(port):
        return conversation([f"ada@example.org:{port}"])

    run = replayed(taught(agent(8001), agent(8002), agent(8003)), agent(8004)).cassette

    assert "ada@" in repr(Redactor().cassette(run).noise)
    assert "ada@" not in repr(Redactor(salt="s").cassette(run).noise)


@pytest.mark.parametrize("noisy", IN_A_KNOWN_FORM + IN_NO_FORM)
def test_a_fault_reaches_an_observed_result_that_holds_noise(noisy):
    rng = Random(1)

    def agent():
        return conversation([f"{noisy(rng)}\nbalance 9951"])

    baseline = taught(agent(), agent(), agent())
    edits = Mutator(baseline.trace).edits(["tool.lost_reply@tool:shell,how=gateway"])

    result = replayed(baseline, agent(), edits=edits)

    assert result.assumed == ("told that shell failed, the model tries once more, as recorded",)
