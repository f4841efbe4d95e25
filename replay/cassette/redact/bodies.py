"""A pass over bodies: compressed, in chunks, in events or in WebSocket messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, count

from replay.cassette.redact.deltas import changed_fragments, with_fragments
from replay.cassette.redact.passes import Pass
from replay.cassette.redact.scanning import Context, Form
from replay.cassette.redact.spans import Span, difference, spliced, spliced_pieces, to_bytes, to_text
from replay.cassette.redact.values import is_word
from replay.traffic import jsonvalue
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.registry import codec_for
from replay.traffic.exchange import Message
from replay.traffic.http import Chunk, Headers, Request, Response
from replay.traffic.wire.body import Body
from replay.traffic.wire.compression import BodyTooLarge, compress, decompress
from replay.traffic.wire.eventstream import EventStream
from replay.traffic.wire.framing import Frame, Framing

_GZIP = b"\x1f\x8b\x08"
_PRELUDE_BYTES, _CHECKSUM_BYTES = 12, 4


def visit_text(text: str, visit: Pass, context: Context = Form.TEXT) -> str:
    data = to_bytes(text)
    spans = visit(data, context)
    return to_text(spliced(data, spans)) if spans else text


def visit_texts(texts: tuple[str, ...], visit: Pass) -> tuple[str, ...]:
    return tuple(visit_text(text, visit) for text in texts)


def visit_bytes(data: bytes, headers: Headers, visit: Pass) -> bytes:
    def visit_plain(pieces: list[bytes]) -> list[bytes]:
        return [spliced(pieces[0], visit(pieces[0], _form(headers, pieces[0])))]

    return _through_gzip([data], visit_plain)[0] if data else data


def visit_chunks(request: Request, response: Response, visit: Pass) -> tuple[Chunk, ...]:
    def visit_plain(pieces: list[bytes]) -> list[bytes]:
        return _visit_pieces(request, replace(response, chunks=tuple(map(Chunk, pieces))), visit)

    old = [chunk.data for chunk in response.chunks]
    new = _through_gzip(old, visit_plain)
    if new == old:
        return response.chunks
    chunks: list[Chunk] = []
    for chunk, data in zip(response.chunks, new, strict=True):
        if data or not chunk.data or not chunks:
            chunks.append(replace(chunk, data=data))
        else:
            # It held nothing but the rest of a secret, and an empty chunk would end the body.
            chunks[-1] = replace(chunks[-1], delay=chunks[-1].delay + chunk.delay)
    return tuple(chunks)


def visit_messages(messages: Sequence[Message], visit: Pass) -> tuple[Message, ...]:
    data = [message.data for message in messages]
    for side in (True, False):
        events = [jsonvalue.parse(m.data) if m.is_text and m.from_client is side else None for m in messages]
        for index, changes in changed_fragments(events, (), visit).items():
            data[index] = to_bytes(with_fragments(to_text(data[index]), events[index], changes))
    pairs = zip(messages, data, strict=True)
    return tuple(replace(message, data=visit_bytes(new, Headers(), visit)) for message, new in pairs)


def _form(headers: Headers, body: bytes) -> Form:
    # curl labels JSON as a form unless it is told otherwise.
    if body[:1] in b'{["<' or body[:1].isspace():
        return Form.TEXT
    return Form.URLENCODED if headers.media_type == "application/x-www-form-urlencoded" else Form.TEXT


def _through_gzip(pieces: list[bytes], visit_plain: Callable[[list[bytes]], list[bytes]]) -> list[bytes]:
    """Looks inside a body that is a gzip file, and packs it again only if something changed."""
    plain = None
    if b"".join(piece[:3] for piece in pieces[:3]).startswith(_GZIP):
        with suppress(BodyTooLarge):
            plain = decompress("gzip", pieces)
    if plain is None:
        return visit_plain(pieces)
    if (new := visit_plain(plain)) == plain:
        return pieces
    packed, ending = compress("gzip", new)
    return [*packed[:-1], packed[-1] + ending]


def _visit_pieces(request: Request, response: Response, visit: Pass) -> list[bytes]:
    pieces = [chunk.data for chunk in response.chunks]
    codec = codec_for(request)
    framing = codec.framing(request, response)
    model = codec if isinstance(codec, ModelCodec) and response.accepted else None
    if model:
        visit = _sparing_words(visit)
    if framing.streamed:
        body = Body.read(response, framing)
        locations = model.locate(body) if model else ()
        changes = changed_fragments([frame.value for frame in body.frames], locations, visit)
        payloads = {
            index: with_fragments(body.frames[index].data or "", body.frames[index].value, fragments)
            for index, fragments in changes.items()
        }
        if framing.media_type == EventStream.media_type:
            return spliced_pieces(pieces, list(_checksummed_spans(body, payloads, visit)))
        if payloads:
            pieces = spliced_pieces(pieces, list(_text_spans(body, payloads)))
    whole = b"".join(pieces)
    spans = visit(whole, _form(response.headers, whole))
    return spliced_pieces(pieces, spans) if spans else pieces


def _sparing_words(visit: Pass) -> Pass:
    """A plain word that a model says is its decision, and stands in the prompt's prose in any case."""
    return lambda text, form: [span for span in visit(text, form) if not is_word(text[span.start : span.end])]


def _with_offsets(body: Body) -> Iterator[tuple[int, Frame, int]]:
    offsets = accumulate((len(frame.raw) for frame in body.frames), initial=0)
    return zip(count(), body.frames, offsets)


def _text_spans(body: Body, payloads: dict[int, str]) -> Iterator[Span]:
    for index, frame, offset in _with_offsets(body):
        if index in payloads:
            yield from difference(frame.raw, _with_payload(body.framing, frame, payloads[index]), offset)


def _with_payload(framing: Framing, frame: Frame, payload: str) -> bytes:
    old = to_bytes(frame.data or "")
    if old in frame.raw:
        return frame.raw.replace(old, to_bytes(payload), 1)
    return framing.rewrite(frame, payload).raw


def _checksummed_spans(body: Body, payloads: dict[int, str], visit: Pass) -> Iterator[Span]:
    """Each event is written anew, since it holds its own length and checksums."""
    for index, frame, offset in _with_offsets(body):
        if frame.data is None:
            for span in visit(frame.raw, Form.TEXT):
                yield Span(offset + span.start, offset + span.end, span.new)
        elif (payload := visit_text(payloads.get(index, frame.data), visit)) != frame.data:
            old, new = frame.raw, body.framing.rewrite(frame, payload).raw
            head, tail = _PRELUDE_BYTES, -_CHECKSUM_BYTES
            yield from difference(old[:head], new[:head], offset)
            yield from difference(old[head:tail], new[head:tail], offset + head)
            yield from difference(old[tail:], new[tail:], offset + len(old) + tail)
