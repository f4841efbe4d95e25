"""A real Node program does the same with the cache as without, whatever has changed since it was filled."""

import json
import os
import shutil
import signal
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from replay import agent

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
PRELOAD = Path(agent.__file__).with_name("startup") / "preload.cjs"
_MAP = {"version": 3, "sources": ["origin.ts"], "names": [], "mappings": "AAyCA"}
_MAPPED = (
    f"\n//# sourceMappingURL=data:application/json;base64,{b64encode(json.dumps(_MAP).encode()).decode()}"
)
_WHERE = r'new Error().stack.split("\n")[1]'
FILES = {
    "main.mjs": """\ufeff
        import { Worker } from "node:worker_threads";
        import common from "common";
        import * as modern from "modern";
        import { fee } from "./fees.mjs";
        if (process.argv[2]) (process.argv[2] === "common" ? common : modern).fail();
        console.log(fee, import.meta.url, import.meta.main, import.meta.resolve("common"), common.facts);
        console.log(await common.later(), await modern.later(), common.where(), modern.where());
        console.log(`${common.fail}`, (await new Function("return import('./fees.mjs')")()).fee);
        console.log(await new Response("é").text(), Object.keys(process).sort().join());
        new Worker("console.log(new Response('').ok)", { eval: true, execArgv: [], env: process.env });
    """,
    "fees.mjs": "export const fee = 10;",
    "node_modules/common/index.js": """#!/usr/bin/env node
        exports.facts = [this === exports, __filename, __dirname, module.id, arguments.length];
        exports.facts.push(require("./fee"), require("./untyped").kind, require("./data.json"));
        exports.facts.push((function () { return !this })());
        exports.later = () => import("./fee.js").then((fee) => fee.default);
        exports.where = require("./mapped");
        exports.fail = () => { throw new RangeError("no") };
        return;
    """,
    "node_modules/common/fee.js": "module.exports = 10; // with no end of line",
    "node_modules/common/data.json": "[1]",
    "node_modules/common/untyped.js": "export const kind = 'found to be a module';",
    "node_modules/common/mapped.js": f"module.exports = () => {_WHERE};{_MAPPED}",
    "node_modules/modern/package.json": '{"type": "module", "exports": "./index.js"}',
    "node_modules/modern/index.js": """
        export { where } from "./mapped.js";
        export const later = () => import("./later.js").then((later) => later.default, (error) => error.code);
        export const fail = () => { throw new RangeError("no") };
    """,
    "node_modules/modern/later.js": "export default import.meta.filename;",
    "node_modules/modern/mapped.js": f"export const where = () => {_WHERE};{_MAPPED}",
}


def node(folder, *words, **variables):
    env = {"PATH": os.environ["PATH"], "NODE_OPTIONS": f"--require {json.dumps(str(PRELOAD))}", **variables}
    done = subprocess.run(["node", *words], cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    # Node's own frames are not the agent's concern.
    lines = [line for line in done.stderr.splitlines() if "node:internal" not in line]
    return done.returncode, done.stdout, lines


def filled(folder, *words):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return node(folder, *words, REPLAY_COMPILE_TO=str(folder / "cache"))


def cached(folder, *words):
    assert len(list((folder / "cache").iterdir())) == 1
    return node(folder, *words, REPLAY_COMPILED=str(folder / "cache"))


def test_filling_and_reading_change_nothing(tmp_path):
    words = ("--enable-source-maps", "main.mjs")

    filling, usual = filled(tmp_path, *words), node(tmp_path, *words)

    assert usual[0] == 0, usual
    assert usual[1].count("origin.ts:42") == 2
    assert filling == cached(tmp_path, *words) == usual


def test_a_file_that_was_changed_or_removed_is_seen_as_it_is(tmp_path):
    filled(tmp_path, "main.mjs")
    for name in ("fees.mjs", "node_modules/common/fee.js"):
        (tmp_path / name).write_text(FILES[name].replace("10", "12"))
    (tmp_path / "node_modules/modern/later.js").unlink()

    done = cached(tmp_path, "main.mjs")

    assert "12 ERR_MODULE_NOT_FOUND" in done[1]
    assert done == node(tmp_path, "main.mjs")


@pytest.mark.slow
@pytest.mark.parametrize("library", ["common", "modern"])
def test_a_crash_that_the_clean_run_did_not_have_reads_as_usual(tmp_path, library):
    filled(tmp_path, "main.mjs")

    done = cached(tmp_path, "main.mjs", library)

    assert "RangeError: no" in done[2]
    assert done == node(tmp_path, "main.mjs", library)


def test_each_kind_of_module_is_kept_with_its_imports_and_v8_takes_its_code(tmp_path):
    words = ("--profile-deserialization", "main.mjs")
    filled(tmp_path, *words)
    (pack,) = (tmp_path / "cache").iterdir()
    data = pack.read_bytes()
    index = json.loads(data[8 : 8 + int.from_bytes(data[:4], "little")])

    _, told, _ = cached(tmp_path, *words)

    for name in ("fees.mjs", "modern/later.js", "common/fee.js", "undici/undici"):
        (size,) = (entry["to"] - entry["from"] for key, entry in index if key.endswith(name))
        assert f"Deserializing from {size} bytes" in told, name
    importers = {key.rpartition("node_modules/")[2] for key, entry in index if entry["found"]}
    assert importers == {"common/index.js", "modern/index.js"}


def test_a_service_that_is_killed_has_filled_the_cache(tmp_path):
    service = """
        const http = require("node:http");
        const server = http.createServer(() => process.kill(process.pid, "SIGKILL"));
        server.listen(0, "127.0.0.1", () => http.get(`http://127.0.0.1:${server.address().port}`));
    """

    assert filled(tmp_path, "-e", service)[0] == -signal.SIGKILL
    assert len(list((tmp_path / "cache").iterdir())) == 1
