"""Which codec reads a request. Third parties add theirs under the entry point group `replay.codecs`."""

from functools import cache

from replay.plugins import load_plugins
from replay.traffic.codecs.anthropic import AnthropicMessages
from replay.traffic.codecs.base import Codec
from replay.traffic.codecs.bedrock_converse import BedrockConverse
from replay.traffic.codecs.bedrock_invoke import BedrockAnthropic, BedrockChat, BedrockText
from replay.traffic.codecs.cohere import CohereChat
from replay.traffic.codecs.cohere_v1 import CohereChatV1
from replay.traffic.codecs.gemini import Gemini
from replay.traffic.codecs.gemini_interactions import GeminiInteractions
from replay.traffic.codecs.http import PlainHttp
from replay.traffic.codecs.inprocess import InProcess
from replay.traffic.codecs.mcp import Mcp
from replay.traffic.codecs.ollama import Ollama
from replay.traffic.codecs.openai_chat import OpenAIChat
from replay.traffic.codecs.openai_completions import OpenAICompletions
from replay.traffic.codecs.openai_responses import OpenAIResponses
from replay.traffic.codecs.provider_store import ProviderStore
from replay.traffic.http import Request
from replay.traffic.remembering import remembered_if_short


@cache
def codecs() -> tuple[Codec, ...]:
    """In the order in which they are asked. The last claims everything."""
    third_party = [codec() for codec in load_plugins("replay.codecs")]
    openai = [OpenAIChat(), OpenAIResponses(), OpenAICompletions()]
    others = [AnthropicMessages(), Gemini(), GeminiInteractions(), Ollama(), CohereChat(), CohereChatV1()]
    bedrock = [BedrockConverse(), BedrockAnthropic(), BedrockChat(), BedrockText()]
    # Before the models: an MCP endpoint may be called `/messages`, and a function anything at all.
    return (*third_party, InProcess(), Mcp(), *openai, *others, *bedrock, ProviderStore(), PlainHttp())


@remembered_if_short
def codec_for(request: Request) -> Codec:
    return next(codec for codec in codecs() if codec.claims(request))
