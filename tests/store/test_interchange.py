import json

import pytest

from replay.errors import ReplayError
from replay.store.cassettes import load, save
from replay.store.interchange import export_file, import_file
from tests.cassette.values import SAMPLE
from tests.support.commands import replay


@pytest.fixture
def recording(tmp_path):
    request = {"method": "POST", "uri": "http://a/", "headers": {"Authorization": ["Bearer hunter2hunter2"]}}
    response = {"status": {"code": 200}, "body": {"string": "ada@mail.test has plum-4471-quince"}}
    path = tmp_path / "recording.json"
    path.write_text(json.dumps({"interactions": [{"request": request, "response": response}]}))
    return path


def test_an_exported_cassette_can_be_edited_and_imported_again(tmp_path):
    save(SAMPLE, tmp_path / "a.cassette")
    assert replay("export", "a.cassette", "-o", "a.jsonl", cwd=tmp_path).status == 0
    assert import_file(tmp_path / "a.jsonl", tmp_path / "same.cassette") == SAMPLE
    (tmp_path / "b.txt").write_bytes((tmp_path / "a.jsonl").read_bytes().replace(b"Refunded", b"Declined"))
    assert replay("import", "b.txt", "-o", "b.cassette", cwd=tmp_path).status == 0
    edited = load(tmp_path / "b.cassette")
    assert (edited.exchanges, edited.outcome.stdout) == (SAMPLE.exchanges, b"Declined.\n")


def test_import_redacts_secrets_and_keeps_the_rest(recording, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plum-4471-quince")
    import_file(recording, tmp_path / "out")
    stored = repr(load(tmp_path / "out"))
    assert [text in stored for text in ("hunter2", "plum-4471", "ada@mail.test")] == [False, False, True]


def test_personal_data_is_replaced_on_request_and_only_once(recording, tmp_path):
    assert replay("import", recording, "-o", tmp_path / "out", "--personal").status == 0
    stored = export_file(tmp_path / "out", tmp_path / "out.jsonl")
    assert stored.salt
    assert "ada@mail.test" not in repr(stored)
    assert import_file(tmp_path / "out.jsonl", tmp_path / "again") == stored


def test_a_refused_import_leaves_every_file_as_it_was(recording, tmp_path):
    before = recording.read_bytes()
    (tmp_path / "bad").write_text("interactions: []")
    import_file(recording, earlier := tmp_path / "earlier.cassette")
    imported = earlier.read_bytes()
    result = replay("import", "bad", "-o", earlier, cwd=tmp_path)
    assert earlier.read_bytes() == imported
    assert (result.status, "bad holds no HTTP exchanges" in result.stderr) == (2, True)
    with pytest.raises(ReplayError, match="also the input"):
        import_file(recording, recording)
    assert recording.read_bytes() == before


def test_the_suffix_chooses_the_format_of_an_export(tmp_path):
    save(SAMPLE, tmp_path / "a")
    export_file(tmp_path / "a", tmp_path / "a.HAR")
    assert len(json.loads((tmp_path / "a.HAR").read_bytes())["log"]["entries"]) == 3
    with pytest.raises(ReplayError, match=r"\.har or \.jsonl"):
        export_file(tmp_path / "a", tmp_path / "a.yaml")
