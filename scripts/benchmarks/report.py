"""The HTML report with 10,000 mutants, beside the same campaign as it ran.

    python scripts/benchmarks/report.py .replay/results.db

The latest campaign's mutants are repeated, each with a spec of its own. Needs chromium and chromedriver.
"""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from replay.campaign.results.database import read_results
from replay.report.page.render import html_report
from replay.report.review import review_of
from tests.support.browser import browser

MUTANTS = 10_000
LOADS = 3
LOADED = "return performance.getEntriesByType('navigation')[0].loadEventEnd"
FILTERED = """
const start = performance.now(), box = document.querySelector('#search');
box.value = 'stream';
box.dispatchEvent(new Event('input'));
document.body.offsetHeight;
return performance.now() - start;
"""


def enlarged(review):
    planned = {mutant.number: mutant for mutant in review.campaign.mutants}
    mutants, trials = [], []
    for number, trial in zip(range(1, MUTANTS + 1), cycle(review.campaign.trials)):
        mutant = planned[trial.mutant]
        mutants.append(replace(mutant, number=number, faults=(f"{mutant.faults[0]},after={number}",)))
        trials.append(replace(trial, mutant=number))
    return replace(review, campaign=replace(review.campaign, mutants=tuple(mutants), trials=tuple(trials)))


def main(db):
    with read_results(db) as results:
        review = review_of(results, results.latest()[0])
    html_report([review])
    with browser() as page, tempfile.TemporaryDirectory() as folder:
        written, times = {}, defaultdict(list)
        for each in (review, enlarged(review)):
            path, began = Path(folder) / f"{len(each.campaign.trials)}.html", time.process_time()
            path.write_text(html_report([each]), encoding="utf-8")
            written[path] = 1e3 * (time.process_time() - began)
        # In turns, so that other work on the machine weighs on both alike.
        for path in [*written] * LOADS:
            page.open(path)
            times[path].append((page.run(LOADED), page.run(FILTERED)))
        print("mutants   MB  write (CPU ms)  load (ms)  filter (ms)")
        for path, writing in written.items():
            load, filtering = map(min, zip(*times[path], strict=True))
            size = path.stat().st_size / 1e6
            print(f"{path.stem:>7} {size:4.2f} {writing:15.0f} {load:10.0f} {filtering:12.0f}")


if __name__ == "__main__":
    main(sys.argv[1])
