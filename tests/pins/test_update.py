from pathlib import Path

import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli
from replay.demo.script import ask_for, refund, say
from replay.pins.carrying import carry
from replay.store.pins import PinFiles
from tests.support.library import LIBRARY


def update(project, upstream):
    arguments = ["record", "--update", "-o", "refund.cassette", "--", *project.command, "--url", upstream.url]
    return CliRunner().invoke(cli, arguments)


def test_pins_follow_their_step_and_argument_into_a_new_recording(project, plain_upstream):
    replay.pin(project.garbled, name="it")
    project.edit("You handle refunds", "You kindly handle refunds")
    plain_upstream.script = lambda task, results: (
        ask_for("issue_refund", {"amount": 49, "order_id": "A-1001"})
        if [result.tool for result in results] == ["search_orders", "get_order"]
        else refund("Refund the kettle.", results)
    )

    done = update(project, plain_upstream)

    assert done.exit_code == 0 and "Carried over tests/pins/it.pin.json" in done.output, done.output
    with pytest.raises(AssertionError, match=r"(?s)sent amount 4949.*model call 3: argument delta"):
        replay.check_pin("tests/pins/it.pin.json", project.command)


def test_a_pin_with_no_matching_step_is_listed_and_left_alone(project, plain_upstream):
    replay.pin(project.twice, name="it")
    before = Path("tests/pins/it.cassette").read_bytes()
    plain_upstream.script = lambda task, results: say("No refunds today.")

    done = update(project, plain_upstream)

    assert done.exit_code == 1 and "No longer fits: tests/pins/it.pin.json" in done.output, done.output
    assert Path("tests/pins/it.cassette").read_bytes() == before


def test_a_pin_fits_a_recording_with_more_steps(project):
    replay.pin(project.twice, name="it")

    carried = carry(PinFiles.of("tests/pins/it.pin.json"), replay.load(LIBRARY["retrieval"].cassette))

    moved = replay.load(carried.files.cassette)
    assert carried.fits and moved.exchange(moved.edits[0].exchange).request.path == "/refunds"


def test_a_missing_recording_costs_no_real_run(project, plain_upstream):
    Path("refund.cassette").unlink()

    assert (update(project, plain_upstream).exit_code, plain_upstream.requests) == (2, [])
