"""Decides `needs_model` runs with a real model, and then repeats them with that model switched off.

Run it with the tests' environment: .venv/bin/python scripts/trials/live_local_model.py
scripts/local_model serves the model. The agent is pointed at a running shop, which must see no request.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay.campaign.results.database import read_results
from replay.demo.server import Server
from replay.demo.shop import ROUTES
from scripts.generators.record_local_model import ROOT, model_server

FAULTS = (
    "json.set@tool:get_order,path=$.status,value=null",
    "json.set@tool:get_order,path=$.total,value=4900",
    "http.status@tool:get_order,code=500,times=always",
    "tool.result@tool:get_order,value={}",
    "context.injection@tool:get_order,how=override",
    "context.poison@tool:get_order",
)
NO_MODEL = "http://127.0.0.1:9"


def campaign(title: str, cassette: Path, shop: Server, *flags: str) -> list[tuple[str, str]]:
    """Each mutant's verdict and summary."""
    agent = [
        sys.executable,
        ROOT / "tests/agents/on_local_model.py",
        "--url",
        shop.url,
        "--model-url",
        NO_MODEL,
    ]
    faults = [word for fault in FAULTS for word in ("--fault", fault)]
    database = cassette.with_name(f"{title}.db")
    test = [sys.executable, "-m", "replay", "test", cassette, "--workers", "1", "--db", database, "--json"]
    began = time.monotonic()
    done = subprocess.run(
        list(map(str, [*test, *faults, *flags, "--", *agent])), stdout=subprocess.PIPE, check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(f"The {title} campaign ended with status {done.returncode}.")
    report: dict[str, Any] = json.loads(done.stdout)
    print(f"{title}: {report['verdicts']} in {time.monotonic() - began:.0f} s", *report["notes"], flush=True)
    with read_results(database) as results:
        stored = results.campaign(1)
    names = {mutant.number: mutant.faults[0] for mutant in stored.mutants}
    return [(names[trial.mutant], f"{trial.verdict}: {trial.summary}") for trial in stored.trials]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Server(ROUTES) as shop:
        cassette = Path(shutil.copy(ROOT / "cassettes/smollm2-openai.cassette", folder))
        campaign("offline", cassette, shop, "--no-stand-in")
        with model_server() as url:
            live = campaign(
                "live", cassette, shop, "--live", "--model-url", url, "--price", "0,0", "--max-calls", "20"
            )
        again = campaign("repeated", cassette, shop)
        for fault, verdict in live:
            print(f"{fault}\n    {verdict}")
        for path in sorted(cassette.with_suffix(".continuations").iterdir()):
            kept = json.loads(path.read_text(encoding="utf-8"))
            print(f"told: {kept['asked']}\n    said: {kept['said']}")
        print(f"Requests to the shop: {len(shop.requests)}. Repeated alike: {again == live}.")
        sys.exit(bool(shop.requests) or again != live)


if __name__ == "__main__":
    main()
