"""Which codec reads a request. Third parties add theirs under the entry point group `replay.codecs`."""

from functools import cache

from replay.codecs.anthropic import AnthropicMessages
from replay.codecs.base import Codec
from replay.codecs.http import PlainHttp
from replay.codecs.openai_chat import OpenAIChat
from replay.model.http import Request
from replay.plugins import load_plugins


@cache
def codecs() -> tuple[Codec, ...]:
    """In the order in which they are asked. The last claims everything."""
    third_party = [codec() for codec in load_plugins("replay.codecs")]
    return (*third_party, OpenAIChat(), AnthropicMessages(), PlainHttp())


def codec_for(request: Request) -> Codec:
    return next(codec for codec in codecs() if codec.claims(request))
