"""Third-party agents, unmodified, under Replay with no settings. Run it with .venv/bin/python.

Each is installed once, and a scripted model drives it through a task in a scratch project. Every command
after the installation runs under bubblewrap, with a read-only root and no network. The checks:

  same       The recording replays as `same`, several times in a row.
  mutants    A campaign's verdicts agree with what each mutant really leaves in a throw-away copy.
  finds      A default campaign fails on a repeat or a wrong value that really damages a throw-away copy.
             The table's rate is this campaign's.
  untouched  All these replays leave the project and the home folder as they were, byte for byte.

It ends with one table, a row for each agent, and then the checks that failed.
"""

import argparse
import shlex
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.support.real_agents import agreement, mutants, project, table
from tests.support.real_agents.box import ROOT, why_no_box
from tests.support.real_agents.catalogue import AGENTS, USUAL
from tests.support.real_agents.installing import install
from tests.support.real_agents.trial import REPLAY, Trial, TrialError

CHECKS = ("same", "mutants", "finds", "untouched")


def check_same(trial, options, measured):
    results = [trial.replay("run") for _ in range(options.runs)]
    measured.clean = [result["verdict"] for result in results]
    for number, result in enumerate(results, 1):
        if result["verdict"] != "same":
            return False, f"run {number} is {result['verdict']}: {result['summary']}"
    return True, f"{options.runs} of {options.runs}"


def check_mutants(trial, options, measured):
    faults = mutants.choose(trial.box.project / trial.cassette, trial.agent, options.mutants)
    agreement.check_clean_copy(trial)
    campaign = agreement.run_campaign(trial, faults, len(faults))
    rows = []
    for row in agreement.rows(trial, campaign):
        rows.append(row)
        really = f"really {row.truth}" if row.reached else "the copy's run was cut short"
        print(f"  {row.outcome:12}{row.verdict:12}{row.fault}  state {row.state}, {really}")
    counts = measured.outcomes
    counts.update(row.outcome for row in rows)
    figures = ", ".join(f"{counts[outcome]} {outcome}" for outcome in agreement.OUTCOMES)
    damaging = sum(bool(row.truth) for row in rows)
    holds = not (counts[agreement.MISSED] or counts[agreement.FALSE_ALARM]) and all(r.reached for r in rows)
    return holds, f"{figures}; {damaging} of {len(rows)} did damage"


def check_finds(trial, options, measured):
    began = time.monotonic()
    campaign = agreement.run_campaign(trial, (), options.mutants)
    measured.rate = len(campaign.trials) / (time.monotonic() - began)
    found, proven = agreement.found_damage(trial, campaign)
    figures = f"{len(found)} of {options.mutants} runs fail on a repeat or a value"
    if not proven:
        return False, f"{figures}, and none really does damage"
    mutant, places = proven
    return True, f"{figures}; run {mutant.number}, {mutant.faults[0]}, really damages {', '.join(places)}"


def check_untouched(trial, options, recorded):
    if options.check == ["untouched"]:
        trial.replay("test", f"--budget={options.mutants}", "--db=../results.db")
    changed = project.differences(project.every_byte(trial.box), recorded)
    return not changed, f"{len(changed)} of {len(recorded)} paths changed {' '.join(changed[:6])}".strip()


def results_of(trial, options, measured):
    """The name of each check, whether it holds, and its figures."""
    trial.create()
    write_shortcuts(trial)
    yield timed("record", lambda: trial.record() or (True, "recorded"))
    recorded = project.every_byte(trial.box)
    checks = {
        "same": lambda: check_same(trial, options, measured),
        "mutants": lambda: check_mutants(trial, options, measured),
        "finds": lambda: check_finds(trial, options, measured),
        "untouched": lambda: check_untouched(trial, options, recorded),
    }
    yield from (timed(name, check) for name, check in checks.items() if name in options.check)


def timed(name, check):
    began = time.monotonic()
    try:
        holds, text = check()
    except TrialError as error:
        holds, text = False, str(error)
    print(f"  {name}: {'ok' if holds else 'FAILED'}, {text} ({time.monotonic() - began:.0f} s)")
    return name, holds, text.splitlines()[0]


def write_shortcuts(trial):
    """For work by hand in a folder that is kept."""
    box = shlex.join(trial.box.command((), trial.env))
    agent = shlex.join(map(str, trial.command))
    lines = {"box": f'{box} "$@"', "replay": f'{box} {shlex.quote(str(REPLAY))} "$@" -- {agent}'}
    for name, line in lines.items():
        (trial.folder / name).write_text(f"#!/bin/sh\nexec {line}\n")
        (trial.folder / name).chmod(0o755)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--agent", nargs="+", choices=AGENTS, default=[each.name for each in USUAL], help="the first ten")
    add("--check", nargs="*", choices=CHECKS, default=CHECKS, help="by default, all; with none, only record")
    add("--runs", type=int, default=10, help="how many clean replays; 10")
    add("--mutants", type=int, default=40, help="how many mutants; 40")
    add("--cache", type=Path, default=ROOT / ".tools" / "agents", help="where the agents are installed")
    add("--cassette", default=Trial.cassette, help=f"its path from the project; {Trial.cassette}")
    add("--keep", type=Path, help="work in KEEP/AGENT and leave it, with the commands `box` and `replay`")
    options = parser.parse_args()
    if reason := why_no_box():
        parser.error(reason)
    if taken := [name for name in options.agent if options.keep and (options.keep / name).exists()]:
        parser.error(f"{options.keep / taken[0]} exists. Remove it, or keep the work elsewhere.")
    return options


def main(options):
    figures, failures = [], []
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as scratch:
        for agent in (AGENTS[name] for name in options.agent):
            programs = install(agent, options.cache.resolve())
            print(f"{agent.name} ({' '.join(agent.packages)})")
            trial = Trial(agent, programs, Path(scratch, agent.name).resolve(), options.cassette)
            figures.append(table.Figures(agent))
            for name, holds, text in results_of(trial, options, figures[-1]):
                failures += [] if holds else [f"FAILED {agent.name}, {name}: {text}"]
                if name == "record" and not holds:
                    break
    print("", table.markdown(figures), "", *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main(parse_arguments()))
