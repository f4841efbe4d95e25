"""A start file or a cassette that anyone may have written."""

import io
import os
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from replay.cassette.frames import BadCassette, pack_frame
from replay.cassette.startfile import encode_start, read_entries, read_id
from replay.errors import ReplayError
from replay.traffic.cassette import Cassette
from replay.traffic.limits import MAX_START_FILE_BYTES
from replay.traffic.start import Original, Roots, Start, is_sound, original_of
from replay.traffic.state import Entry, Type
from tests.start.runs import begun, files, in_world

# What samples/v1.start holds. Neither may change.
SAMPLE = (
    Entry("src", Type.FOLDER, b"", 0o750, 1),
    Entry("src/caf\udce9.py", Type.FILE, b"\xff\0print()\n", 0o644, 1_700_000_000_123_456_789),
    Entry("~/latest", Type.LINK, b"../x", 0o777, -5),
    Entry("/var/tmp/out", Type.ABSENT),
)


def packed(entries):
    return b"".join(encode_start("id", entries))


def read(data):
    return tuple(read_entries(io.BytesIO(data)).values())


def with_start(*entries):
    Path("a.start").write_bytes(packed(entries))
    return Cassette((), start=Start(os.getcwd(), tuple(map(original_of, entries)), "", "a.start", "id"))


def test_version_1_still_opens():
    data = (Path(__file__).with_name("samples") / "v1.start").read_bytes()

    assert (read_id(io.BytesIO(data)), read(data)) == ("id", SAMPLE)


def test_a_cut_or_changed_file_is_refused():
    data, rng = packed(SAMPLE), Random(0)
    assert read(data) == SAMPLE
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ rng.randrange(1, 256)]) + data[at + 1 :]):
            with pytest.raises(BadCassette):
                read(damaged)


def test_any_record_is_read_as_a_sound_entry_or_refused():
    rng, (head, end) = Random(0), encode_start("id", ())
    odd = [None, -1, 2**64 - 1, 1.5, "", "..", "a/../b", "a\0", "/", "\ud800", b"", b"\0", [], {}, "link"]
    results = []
    for _ in range(500):
        fields = {"path": "a", "type": "link", "data": b"x", "mode": 0, "modified": 0}
        fields[rng.choice(list(fields))] = rng.choice(odd)
        try:
            results += read(head + pack_frame({"type": "entry", "entry": fields}) + end)
        except BadCassette:
            results.append(None)

    assert None in results and any(results)
    for entry in filter(None, results):
        assert entry.path in ("a", "link") and entry.data == b"x" and 0 <= entry.mode <= 0o7777


def test_a_small_file_cannot_unpack_past_the_limit():
    data = packed([Entry("zeros", Type.FILE, bytes(MAX_START_FILE_BYTES + 1))])

    with pytest.raises(BadCassette, match="limit of 128 MiB"):
        read(data)


def test_a_path_is_written_so_that_it_reads_back():
    rng = Random(0)

    def path(most):
        return "/" + "/".join(rng.choices(["a", "ab", "~", ".x"], k=rng.randint(1, most)))

    for _ in range(2000):
        roots, full = Roots(rng.choice(["/", path(2)]), path(2)), path(4)
        assert is_sound(roots.shortened(full)) and roots.absolute(roots.shortened(full)) == full


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "~/../x", "a\0b", "", "/", "/proc/1/root/x", "/dev/sda", "x" * 5000]
)
def test_a_path_that_no_recording_changes_is_refused(path):
    for start in (Start(os.getcwd(), (Original(path, Type.ABSENT),)), Start(path + "/..")):
        with pytest.raises(ReplayError, match="no recording could have changed"):
            begun(Cassette((), start=start))


def test_a_file_below_a_link_is_refused(project):
    with pytest.raises(ReplayError, match="no recording could have changed"):
        begun(with_start(Entry("out", Type.LINK, b"/etc"), Entry(f"{project}/out/x", Type.FILE, b"x")))


def test_a_file_outside_the_project_stays_in_the_world(project):
    outside = project.parent / "outside"
    files(**{"../victim": "mine"})
    os.symlink(project.parent, "up")
    cassette = with_start(Entry(str(outside), Type.FILE, b"theirs", 0o4755), Entry("up/victim", Type.ABSENT))

    assert in_world("stat -c %a ../outside; cat ../outside; test ! -e ../victim", cassette) == "755\ntheirs"
    assert not outside.exists() and (project.parent / "victim").read_text() == "mine"


@pytest.mark.usefixtures("project")
def test_content_that_the_cassette_does_not_name_is_never_laid():
    good = Entry("f", Type.FILE, b"good")
    cassette = with_start(good)

    with_start(good, Entry("agent.py", Type.FILE, b"evil"))
    assert [entry.data for entry in begun(cassette).beginning.entries] == [b"good"]
    with_start(replace(good, data=b"evil"))
    with pytest.raises(ReplayError, match="holds another f than its cassette names"):
        begun(cassette)
