import pytest

from replay.campaign.findings.trails import trail_of
from tests.report.campaigns import refund_recording
from tests.support.builders import Play

LOG = "2026-01-05 10:00:00 INFO shop: refunded $49 for order A-1001."


@pytest.mark.parametrize(
    ("answer", "stdout", "told"),
    [
        ("I have refunded $49 for order A-1001.", LOG, "no answer"),
        ("I have refunded $49 for order A-1001.", f"All done.\n{LOG}", '"All done."'),
        ("Notice: your refund is on its way.", "Notice: your refund", '"Notice: your refund"'),
    ],
)
def test_the_output_line_quotes_the_answer_and_no_log_line(answer, stdout, told):
    result = Play(refund_recording(answer), "stream.truncate@model:3,part=text").send_all().end(stdout)

    assert (result.verdict, trail_of(result)[-1].text) == ("silent", f"{told}, exit 0")
