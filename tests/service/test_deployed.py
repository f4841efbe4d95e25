"""Unmodified services on real databases, from the recording to the fix. The model and shop are scripted."""

import re
import sys

import pytest

from replay import load
from tests.backing.shop import why_unavailable
from tests.service.deployed import Deployed
from tests.service.services import TOKEN
from tests.support.commands import REPLAY

WRONG_AMOUNT = "call.wrong_argument@model:2,path=$.amount,how=units"
OTHER_FAULTS = {
    "postgres": ["stream.rechunk@model:3", "stream.truncate@model:3,part=text"],
    "redis": ["model.empty@model:3"],
}


def findings_of(campaign):
    """A summary quotes its row, for which PostgreSQL draws a new `ref` in every run."""
    found = campaign["findings"]
    return sorted((each["verdict"], each["id"], re.sub(r"ref=[-\w]*", "", each["summary"])) for each in found)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_record_test_pin_and_fix(tmp_path, kind):
    if why := why_unavailable("ordinary"):
        pytest.skip(why)
    service = Deployed(tmp_path, kind)
    data = service.shop.digests()
    faults = [word for each in (WRONG_AMOUNT, *OTHER_FAULTS[kind]) for word in ("--fault", each)]
    pins = ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "tests/pins"]

    one, two = (service.replay("test", "--json", "--workers", n, *faults).json() for n in "12")
    (harm, finding, summary), (silent, _, _) = findings_of(one)
    pinned = service.run(REPLAY, "pin", finding)
    flawed = service.run(*pins)
    service.fix()
    fixed = service.run(*pins)

    assert (harm, silent) == ("harm", "silent") and re.search(r"db has .*4900", summary)
    assert findings_of(one) == findings_of(two)
    assert (pinned.status, flawed.status, fixed.status) == (0, 1, 0), pinned.output + fixed.output
    assert "4900" in flawed.stdout
    assert data and service.shop.digests() == data
    assert TOKEN not in repr(load(service.project / "s.cassette"))
    assert kind == "redis" or not [note for note in one["notes"] if "fresh process" in note]
