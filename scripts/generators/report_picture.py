"""Writes docs/report.png: the HTML report of the demo's full campaign, as Chromium shows it.

    python scripts/generators/report_picture.py [REPORT.html]

With a page of that campaign given, it is not run again. Needs chromium and chromedriver.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from tests.support.browser import browser  # noqa: E402

PICTURE = ROOT / "docs/report.png"
WIDTH, MOST_BYTES = 1320, 150_000
# The heat map and one finding, down to its edit, tell the most in one picture.
FRAME = """
const all = (selector) => [...document.querySelectorAll(selector)];
const shown = all(".finding").find((each) => each.querySelector(".what b").textContent.includes("4949"));
document.documentElement.dataset.theme = "light";
for (const each of all(".finding, .halves")) each.hidden = each !== shown;
shown.open = true;
return [document.body.clientWidth, Math.ceil(shown.querySelector(".raw").getBoundingClientRect().bottom) + 8];
"""


def demo_report(folder):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    for arguments, status in (
        ("demo --keep .", 0),
        ("test refund.cassette --html r.html -- python agent.py", 1),
    ):
        command = [sys.executable, "-m", "replay", *arguments.split()]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(done.stdout + done.stderr)
    return folder / "r.html"


def main(given=None):
    with tempfile.TemporaryDirectory() as name:
        report, shot = Path(given) if given else demo_report(Path(name)), Path(name, "shot.png")
        with browser(WIDTH, 1600) as page:
            page.open(report)
            size = page.run(FRAME)
            page.screenshot(shot)
        picture = Image.open(shot).convert("RGB").crop((0, 0, *size))
    picture.quantize(256, Image.Quantize.MEDIANCUT, kmeans=1, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )
    if PICTURE.stat().st_size > MOST_BYTES:
        sys.exit(f"{PICTURE} is over {MOST_BYTES:,} bytes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
