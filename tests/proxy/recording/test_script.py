import os
import re
import subprocess
from pathlib import Path

import pytest

from replay.store.cassettes import load
from replay.traffic.http import Ending
from tests.proxy.recording.origin import EVENTS, Origin
from tests.support.certificates import ca_file
from tests.support.commands import REPLAY

ADDON = Path(__file__).parents[3] / "addons" / "record.py"


def mitmdump(folder, *settings):
    command = [Path(REPLAY).with_name("mitmdump"), "-s", ADDON, "--listen-host", "127.0.0.1", "-p", "0"]
    for setting in (f"confdir={folder / 'conf'}", f"ssl_verify_upstream_trusted_ca={ca_file()}", *settings):
        command += ["--set", setting]
    env = {**os.environ, "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ([], "recording.cassette"),
        (["replay_cassette=mine.cassette", "store_streamed_bodies"], "mine.cassette"),
    ],
)
def test_the_addon_records_in_a_plain_mitmdump_and_keeps_what_was_in_flight(tmp_path, settings, name):
    with Origin(tls=True) as origin, mitmdump(tmp_path, *settings) as proxy:
        try:
            port = next(
                found[1] for line in proxy.stdout if (found := re.search(r"listening at .*:(\d+)", line))
            )
            trust = tmp_path / "conf" / "mitmproxy-ca-cert.pem"
            curl = [
                "curl",
                "-sSN",
                "-x",
                f"127.0.0.1:{port}",
                "--cacert",
                trust,
                "-H",
                "x-api-key: CANARY123",
            ]
            urls = [f"{origin.url}/{path}" for path in ("coded/gzip", "ok", "stall/1")]
            with subprocess.Popen([*curl, "-o", os.devnull, *urls], stdout=subprocess.PIPE) as client:
                client.stdout.readline()
                proxy.terminate()
        finally:
            proxy.terminate()
        proxy.stdout.read()

    cassette = load(tmp_path / name)
    assert [(each.response.body, each.response.ending) for each in cassette.exchanges] == [
        (b"".join(EVENTS), Ending.COMPLETE),
        (b'{"ok": true}', Ending.COMPLETE),
        (EVENTS[0], Ending.STALL),
    ]
    assert not cassette.cut
    assert "CANARY123" not in repr(cassette)


def test_mitmdump_does_not_start_if_the_cassette_cannot_be_written(tmp_path):
    with mitmdump(tmp_path, f"replay_cassette={tmp_path}") as proxy:
        try:
            output, _ = proxy.communicate(timeout=60)
        finally:
            proxy.kill()

    assert proxy.returncode == 1
    assert "it is a folder" in output
    assert "Traceback" not in output
