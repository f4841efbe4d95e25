"""A conversation whose tools are listed once, and then kept by the provider."""

from collections.abc import Iterable
from dataclasses import replace

from replay.traffic.codecs.base import ModelCodec
from replay.traffic.codecs.decoded import Decoded

_MOST_WEIGHED = 256


def with_kept_tools(exchanges: Iterable[Decoded]) -> list[Decoded]:
    read: list[Decoded] = []
    for each in exchanges:
        if isinstance(each.codec, ModelCodec) and each.codec.keeps_tools(each.request):
            name = f'"{each.heading.follows}"'.encode("utf-8", "replace")
            earlier = (old for old in reversed(read[-_MOST_WEIGHED:]) if old.codec is each.codec)
            if followed := next((old for old in earlier if name in old.response.body), None):
                each = replace(each, kept_tools=followed.prompt().tools)
        read.append(each)
    return read
