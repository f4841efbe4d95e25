import json
import re
from pathlib import Path

import pytest

from replay.cassette.importers.detect import import_recording
from replay.cassette.importers.jsonlines import write_lines
from replay.errors import ReplayError
from tests.cassette.values import SAMPLE, random_cassette

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "tests/cassette/samples/v1.jsonl").read_text(encoding="utf-8")


def test_any_cassette_survives_export_and_import():
    for seed in range(200):
        cassette = random_cassette(seed)
        assert import_recording(b"".join(write_lines(cassette)), "in") == cassette, seed


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n\r\n").encode("utf-16"),
        ("# note\n" + TEXT.replace("\n", "\n// note\n")).encode(),
        TEXT.replace('"type"', '"Type"').replace('"exit_code"', '"Exit-Code"').encode(),
        TEXT.replace('"status":200', '"status":200.0').encode(),
        "".join(json.dumps(json.loads(line), indent=2) for line in TEXT.splitlines()).encode(),
    ],
    ids=["as written", "bom", "windows", "comments", "letter case", "200.0", "indented"],
)
def test_the_sample_of_version_1_reads_the_same_however_it_is_saved(data):
    assert import_recording(data, "in") == SAMPLE


def test_the_manuals_example_imports():
    page = (ROOT / "docs/contributing/formats.md").read_text("utf-8")
    example = re.search(r"```json\n(.*?)```", page, re.DOTALL)
    cassette = import_recording(example[1].encode(), "in")
    assert (cassette.exchange(1).request.body, cassette.outcome.stdout) == (b'{"order":7}', b"Done.\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"branch"', '"brunch"', "line 3: unknown key 'brunch'. Did you mean 'branch'?"),
        ('"status":101', '"status":"101"', "line 4: response: status: expected a whole number, found text."),
        ('"status":101', '"status":1010', "line 4: response: status: 1010 is not an HTTP status."),
        ('"status":101', '"status":101,"status":200', "line 4: the key 'status' appears twice."),
        ('"status":101', '"status":101,', "line 4, column"),
        ('"stub"', '"stab"', "Did you mean 'stub'?"),
        ('"type":"edit"', '"type":"edits"', "line 5: `type` must be one of"),
        ('"edit":0', '"edit":1', "exchange 2 names an edit that is not there"),
        ('"version":1', '"version":2', "line 1: this Replay reads version 1, not 2."),
        ('"/g=="', '"?"', "line 6: stderr: this is not valid base64."),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    with pytest.raises(ReplayError, match=re.escape(message)):
        import_recording(TEXT.replace(old, new).encode(), "in")
