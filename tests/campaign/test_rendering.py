import os
import pty
import sys
from dataclasses import replace
from pathlib import Path
from shutil import copy

from replay import Verdict
from replay.campaign.findings.shifts import Shift
from replay.campaign.progress import Progress, Stage
from replay.campaign.results.database import read_results
from replay.judge.rates import Level, pass_to_the, wilson
from replay.report.campaign_shifts import shifts_lines
from replay.report.progress import shown_progress
from replay.report.sweep import sweep_lines
from replay.runner.clock import Wait


def test_an_agent_that_got_worse_is_shown_with_its_new_findings(tmp_path):
    with read_results(copy(Path(__file__).with_name("samples") / "v1.db", tmp_path)) as results:
        (naive,) = results.latest()
    recovered = tuple(replace(trial, verdict=Verdict.RECOVERED) for trial in naive.trials)
    shift = Shift(replace(naive, trials=recovered, findings=()), naive)

    lines = [line.plain for line in shifts_lines([shift])]

    assert shift.is_worse
    assert (lines[0], lines[1][:4]) == ("New", "HARM")
    assert "refund.cassette: of 6 mutants, 0 failed before and 4 after" in lines


def test_a_sweeps_row_gives_each_figure_with_its_interval():
    passes = {k: pass_to_the(k, [15], 20) for k in (1, 5)}
    level = Level(
        "http.status", 0.2, {Verdict.CRASH: 5, Verdict.RECOVERED: 15}, 10, wilson(5, 10), passes, False
    )

    lines = [" ".join(line.plain.split()) for line in sweep_lines([level], [])]

    assert lines[2:4] == ["20% 20 10 50% (24-76%) 75% (53-89%) 19% (4-55%)", "5 crash"]


def test_a_terminal_gets_a_bar_with_the_rate_the_time_left_and_the_findings(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    with open(screen, "rb"), open(terminal, "w", encoding="utf-8") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with shown_progress() as watch:
            for done in range(3):
                watch(Progress("refund.cassette", Stage.MUTANTS, done, 10, 1))
        shown = b""
        while b"1 finding" not in shown:
            shown += os.read(screen, 65536)

    assert b"2/10 mutants, " in shown
    assert b"/s, " in shown
    assert b" left, 1 finding" in shown


def test_a_log_says_what_the_oldest_sleeper_waits_for(monkeypatch, capsys):
    monkeypatch.setattr("replay.report.progress._LOG_EVERY", 0)
    waits = Wait(4, None, ""), Wait(42, 113, "codex keeps its own time", ("stream.stall@model:2",))

    with shown_progress() as watch:
        watch(Progress("refund.cassette", Stage.MUTANTS, 3, 10, waits=waits))

    assert capsys.readouterr().err == (
        "refund.cassette: 3/10 mutants, waiting in real time on stream.stall@model:2 for 42 s, "
        "at most 1 min 53 s more, since codex keeps its own time; 1 other run asleep\n"
    )
