import re
import shutil
from dataclasses import replace

import pytest
from rich.cells import cell_len

from replay.report.campaign import campaigns_lines, reviews_lines
from replay.report.coverage_lines import coverage_lines
from replay.report.result import diff_lines, result_lines
from replay.report.shell import shell_line
from replay.report.story import full_lines
from tests.report.campaigns import cut_short, paid_twice, refund_recording
from tests.support.builders import Play
from tests.support.commands import run


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def text(lines):
    return "\n".join(line.plain for line in lines)


def every_view(review):
    views = [reviews_lines([review]), coverage_lines(review)]
    for story in review.stories:
        views += [full_lines(story), result_lines(story.result), diff_lines(story.result)]
    return "\n".join(map(text, views)).split("\n")


def test_a_run_reads_as_cause_then_effect_then_cure():
    assert text(result_lines(paid_twice(refund_recording()), "replay run ...")) == (
        "HARM  POST /refunds done twice, baseline once\n"
        "  fault    POST /refunds: answered 500 after the work was done\n"
        "  then     POST /refunds   retried\n"
        "           POST /refunds   done twice, baseline once\n"
        "  output   unchanged, exit 0\n"
        "  spent    requests 5 -> 6, retries 0 -> 1\n"
        "  advice   Send an idempotency key with the write, and the same one on a retry.\n"
        "  repeat   replay run ..."
    )


@pytest.mark.parametrize(
    ("stderr", "lacks_a_key"),
    [
        ("openai.OpenAIError: Missing credentials.", True),
        ("KeyError: 'ANTHROPIC_API_KEY'", True),
        ("ValueError: No API key was provided.", True),
        ("ModuleNotFoundError: No module named 'openai'", False),
    ],
)
def test_an_agent_that_will_not_start_without_a_key_is_told_that_a_dummy_will_do(stderr, lacks_a_key):
    shown = " ".join(text(result_lines(Play(refund_recording()).end("", stderr, 1))).split())

    assert "The agent sent no request" in shown and "`replay doctor -- CMD`" in shown
    assert ("any dummy value will do" in shown) == lacks_a_key


def test_lost_words_are_marked_without_colour():
    shown = text(result_lines(cut_short(refund_recording())))

    assert "was  I have refunded $49 [-for order A-1001. It takes five days.-]" in shown


def test_a_change_at_the_end_of_a_long_answer_is_shown():
    play = Play(refund_recording(answer="word " * 200 + "49"), "stream.rechunk@model:3").send_all()

    assert "{+4949+}" in text(result_lines(play.end("word " * 200 + "4949")))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_command_with_line_breaks_is_one_line_that_a_shell_reads_back():
    words = ["a b", "import os\nprint('é\\n')", "\x1b[2J7", "$HOME"]
    line = shell_line(["printf", "%s|", *words])

    assert line.isprintable()
    assert run("bash", "-c", line).stdout == "|".join([*words, ""])


def test_every_view_fits_eighty_columns_even_in_wide_characters(review, hostile):
    wide = text(diff_lines(cut_short(refund_recording(answer="返金しました。" * 30)))).split("\n")
    lines = [*every_view(review), *every_view(hostile), *wide]

    assert [line for line in lines if cell_len(line) > 80 and not line.startswith("  repeat")] == []


def test_recorded_text_neither_drives_the_terminal_nor_forges_a_line(hostile):
    lines = every_view(hostile)

    assert any("\\x1b" in line for line in lines)
    assert not re.search("[\x00-\x1f\x7f-\x9f\u202e]", "".join(lines))
    assert not any(line.startswith("HARM forged") for line in lines)


def test_a_long_list_of_findings_is_told_in_full_only_at_its_top(review):
    campaign = review.campaign
    many = tuple(replace(campaign.findings[0], id=f"f-{number:08}") for number in range(20))

    shown = text(campaigns_lines([replace(campaign, findings=many)]))

    assert (shown.count("\nHARM") + 1, shown.count("  repeat ")) == (20, 5)


def test_the_command_prints_the_latest_campaign_and_one_finding_in_full(report, review):
    finding = next(each for each in review.campaign.findings if "4949" in each.summary)

    whole, one = report(), report(finding.id.upper())

    assert (whole.exit_code, one.exit_code) == (0, 0)
    assert re.findall(r"^[A-Z]{4,}", whole.stdout, re.MULTILINE) == ["HARM", "HARM", "SILENT"]
    assert "  coverage " in whole.stdout
    assert "\x1b" not in whole.output + one.output
    assert all(
        part in one.stdout for part in ("[-49-]", "{+4949+}", "2 steps the same", "  tokens ", "  advice ")
    )
