"""Tell a recording's format from its content."""

import gzip
import zlib
from dataclasses import replace
from io import BytesIO

from replay.cassette.frames import MAGIC
from replay.cassette.importers.flows import is_flows, read_flows
from replay.cassette.importers.har import is_har, read_har
from replay.cassette.importers.httprr import HTTPRR, RESTORE, is_httprr, read_httprr
from replay.cassette.importers.jsonlines import is_record, read_lines
from replay.cassette.importers.jsontext import first_document, starts_as_json
from replay.cassette.importers.messages import GZIP_MAGIC
from replay.cassette.importers.node import Node
from replay.cassette.importers.pickled import VCRPY_OBJECTS
from replay.cassette.importers.vcr import is_vcr, read_vcr
from replay.errors import ReplayError
from replay.traffic import jsonvalue
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.mcp_sse import with_replies_joined
from replay.traffic.codecs.openai_responses_socket import with_calls_apart
from replay.traffic.collector import collector_paused
from replay.traffic.jsonvalue import Json
from replay.traffic.limits import MAX_BODY_BYTES, MIB
from replay.traffic.wire.text import decode_text
from replay.traffic.wire.yamltext import parse_yaml

_FORMATS = "Replay imports vcrpy, Ruby VCR, go-vcr, httprr, HAR, mitmproxy flows and its own JSON Lines."
_OTHER_FILES = {
    MAGIC: "is already a Replay cassette, and needs no import.",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the file itself with `git lfs pull`.",
    b"PK\x03\x04": "is a zip archive. Unpack it, and import the recording inside.",
}


@collector_paused()
def import_recording(data: bytes, name: str) -> Cassette:
    """The recording as a cassette, not yet redacted. `name` is only for messages."""
    cassette = _read(data, name)
    return replace(cassette, exchanges=with_calls_apart(with_replies_joined(cassette.exchanges)))


def _read(data: bytes, name: str) -> Cassette:
    if data.startswith(GZIP_MAGIC):
        data = _gunzip(data, name)
    for start, problem in _OTHER_FILES.items():
        if data.startswith(start):
            raise ReplayError(f"{name} {problem}")
    if is_flows(data):
        return read_flows(data, name)
    if is_httprr(data):
        return read_httprr(data, name)
    text = decode_text(data, name)
    if text.lstrip().startswith(HTTPRR):
        raise ReplayError(f"{name} is an httprr trace that was saved again as text. {RESTORE}")
    if not text or text.isspace():
        raise ReplayError(f"{name} is empty.")
    if starts_as_json(text):
        value, more = first_document(text, name)
        if is_record(value):
            return read_lines(text, name)
        if more:
            raise ReplayError(f"{name} holds several JSON values, and the first has no `type`. {_FORMATS}")
    else:
        value = parse_yaml(text, name, objects=VCRPY_OBJECTS)
    root = Node(value, name)
    if is_har(root):
        return read_har(root)
    if is_vcr(root):
        return read_vcr(root)
    if is_record(jsonvalue.get(value, 0)):
        raise ReplayError(
            f"{name} holds its records in one array. Put each on a line, as `jq -c '.[]'` does."
        )
    if _is_wiremock(value):
        raise ReplayError(
            f"{name} is a WireMock file, which Replay does not import. "
            "Start WireMock with its stubs, and run the agent against it under `replay record`."
        )
    raise ReplayError(f"{name} is not a recording. {_FORMATS}")


def _is_wiremock(value: Json) -> bool:
    """One stub, a list of them, or the journal. A stub has patterns in place of a request, and no host."""
    first = jsonvalue.get(jsonvalue.get(value, "mappings") or jsonvalue.get(value, "requests") or value, 0)
    entry = {key.lower(): member for key, member in jsonvalue.get_dict(first or value).items()}
    request = {key.lower() for key in jsonvalue.get_dict(entry, "request")}
    is_aimed = any(key.startswith(("url", "path")) for key in request)
    return is_aimed and bool({"response", "responsedefinition"} & entry.keys())


def _gunzip(data: bytes, name: str) -> bytes:
    """Unlike a recorded body, a file that was cut short must not pass for a shorter one."""
    try:
        with gzip.GzipFile(fileobj=BytesIO(data)) as file:
            plain = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ReplayError(f"{name} is a gzip file that is damaged or cut short. Copy it again.") from error
    if len(plain) > MAX_BODY_BYTES:
        raise ReplayError(f"{name} expands past the limit of {MAX_BODY_BYTES // MIB} MiB.")
    return plain
