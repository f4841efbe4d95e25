"""What the codecs write, read by the providers' own SDKs over a loopback socket."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import botocore.exceptions
import cohere
import ollama
import openai
import pytest
from google.genai import _interactions_errors as interaction_errors
from google.genai import errors as genai_errors

from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.location import Kind
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Stop, ToolCall, Turn, Usage
from replay.traffic.exchange import Exchange
from replay.traffic.failure import Cause, Failure
from replay.traffic.http import Headers, Request
from tests.codecs.edits import edits, said
from tests.codecs.sdk_readers import Sdks

CALLS = (ToolCall("find", {"q": "é"}, "call_1"), ToolCall("pay", {"amount": 5}, "call_2"))
# The provider's words for END, TOOLS, LENGTH and REFUSAL. No word for TOOLS means that it has no calls.
STOP_WORDS = {
    "chat": ("stop", "tool_calls", "length", "content_filter"),
    "responses": ("completed", "completed", "max_output_tokens", "content_filter"),
    "completions": ("stop", None, "length", "content_filter"),
    "interactions": ("completed", "requires_action", "incomplete", "completed"),
    "cohere_chat": ("COMPLETE", "TOOL_CALL", "MAX_TOKENS", "COMPLETE"),
    "cohere_v1": ("COMPLETE", "COMPLETE", "MAX_TOKENS", "ERROR_TOXIC"),
    "messages": ("end_turn", "tool_use", "max_tokens", "refusal"),
    "gemini": ("STOP", "STOP", "MAX_TOKENS", "SAFETY"),
    "ollama_chat": ("stop", "stop", "length", "stop"),
    "ollama_generate": ("stop", None, "length", "stop"),
    "converse": ("end_turn", "tool_use", "max_tokens", "content_filtered"),
    "invoke_nova": ("end_turn", "tool_use", "max_tokens", "content_filtered"),
    "invoke_claude": ("end_turn", "tool_use", "max_tokens", "refusal"),
    "invoke_chat": ("stop", "tool_calls", "length", "content_filter"),
    "invoke_llama": ("stop", None, "length", "stop"),
    "invoke_titan": ("FINISH", None, "LENGTH", "FINISH"),
}
OVERFLOW = Failure.overflow(9000, 8000)
QUOTA = Failure(429, Cause.QUOTA)
LIMITED = Failure(429, retry_after=2)
ClientError = botocore.exceptions.ClientError

both_forms = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = Request("POST", f"http://127.0.0.1{self.path}", Headers.of(self.headers.items()), body)
        response = self.server.script(codec_for(request), request)
        self.server.last = decode(Exchange(request, response))
        self.send_response(response.status)
        for name, value in [*response.headers, ("content-length", len(response.body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def ask():
    """Asks through one SDK. Gives what the SDK read, and the exchange as Replay reads it."""
    with pytest.MonkeyPatch.context() as patch, ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sdks = Sdks(f"http://127.0.0.1:{server.server_port}")

        def ask(api, streamed, script):
            server.script = script
            return getattr(sdks, api)(streamed), server.last

        yield ask
        server.shutdown()


def saying(turn):
    return lambda codec, request: compose(codec, request, turn)


@both_forms
@pytest.mark.parametrize("api", STOP_WORDS)
def test_a_composed_turn_is_read_with_each_stop_reason(ask, api, streamed):
    for stop, word in zip(Stop, STOP_WORDS[api], strict=True):
        if word:
            turn = Turn("Hé ☃\n", CALLS if stop is Stop.TOOLS else (), stop, Usage(7, 3))
            read, decoded = ask(api, streamed, saying(turn))
            assert read == (*said(turn), word)
            assert decoded.succeeded and decoded.body.streamed == decoded.prompt().streamed == streamed
            assert said(decoded.turn) == said(turn)
            assert [call.id for call in decoded.turn.calls] == [
                c.id * (api != "cohere_v1") for c in turn.calls
            ]
            if word != STOP_WORDS[api][0]:
                assert decoded.turn.stop is stop
            if api not in ("invoke_llama", "invoke_titan"):
                assert decoded.turn.usage == turn.usage


@both_forms
@pytest.mark.parametrize("api", STOP_WORDS)
def test_every_edit_is_read_as_intended(ask, api, streamed):
    takes_calls = bool(STOP_WORDS[api][1])
    _, decoded = ask(api, streamed, saying(Turn("Paying.", CALLS if takes_calls else ())))
    for label, edited, intended in edits(decoded.answer, takes_calls):
        response = edited.body.into(decoded.response)
        read, _ = ask(api, streamed, lambda *_, response=response: response)
        assert read[:2] == said(intended), label


@both_forms
@pytest.mark.parametrize(
    ("api", "failure", "exception", "words"),
    [
        ("chat", OVERFLOW, openai.BadRequestError, "context_length_exceeded"),
        ("chat", QUOTA, openai.RateLimitError, "insufficient_quota"),
        ("chat", Failure(401), openai.AuthenticationError, "invalid_api_key"),
        ("responses", OVERFLOW, openai.BadRequestError, "'param': 'input'.*context_length_exceeded"),
        ("responses", LIMITED, openai.RateLimitError, "rate_limit_exceeded"),
        ("responses", Failure(503), openai.InternalServerError, "server_error"),
        ("completions", OVERFLOW, openai.BadRequestError, "context_length_exceeded"),
        ("interactions", OVERFLOW, interaction_errors.BadRequestError, r"input token count \(9000\)"),
        ("interactions", LIMITED, interaction_errors.RateLimitError, "rate_limit_exceeded"),
        ("interactions", Failure(503), interaction_errors.InternalServerError, "service_unavailable"),
        ("cohere_chat", OVERFLOW, cohere.BadRequestError, "too many tokens"),
        ("cohere_chat", Failure(429), cohere.TooManyRequestsError, "Too Many Requests"),
        ("cohere_v1", Failure(503), cohere.ServiceUnavailableError, "Unavailable"),
        ("messages", OVERFLOW, anthropic.BadRequestError, "prompt is too long: 9000 tokens > 8000"),
        ("messages", LIMITED, anthropic.RateLimitError, "rate_limit_error"),
        ("messages", Failure(529), anthropic.OverloadedError, "overloaded_error"),
        ("gemini", OVERFLOW, genai_errors.ClientError, r"400 INVALID_ARGUMENT.*\(9000\)"),
        ("gemini", QUOTA, genai_errors.ClientError, "429 RESOURCE_EXHAUSTED.*PerDay"),
        ("gemini", LIMITED, genai_errors.ClientError, "'retryDelay': '2s'"),
        ("gemini", Failure(503), genai_errors.ServerError, "503 UNAVAILABLE"),
        ("ollama_chat", OVERFLOW, ollama.ResponseError, "exceeds the context length.*400"),
        ("ollama_generate", Failure(503, message="busy"), ollama.ResponseError, "^busy.*503"),
        ("converse", OVERFLOW, "ValidationException", "Input is too long"),
        ("converse", LIMITED, "ThrottlingException", "Too many requests"),
        ("converse", QUOTA, "ThrottlingException", "tokens per day"),
        ("converse", Failure(403), "AccessDeniedException", "Forbidden"),
        ("converse", Failure(503), "ServiceUnavailableException", "Unavailable"),
        ("invoke_llama", Failure(500), "InternalServerException", "Internal"),
        ("invoke_nova", Failure(400, Cause.QUOTA), "ServiceQuotaExceededException", "Bad Request"),
        ("invoke_claude", LIMITED, anthropic.RateLimitError, "Too many requests"),
    ],
)
def test_a_failure_raises_the_sdks_own_exception(ask, api, streamed, failure, exception, words):
    # botocore makes its exception classes at run time.
    with pytest.raises(ClientError if isinstance(exception, str) else exception) as raised:
        ask(api, streamed, lambda codec, request: codec.error(request, failure))
    assert re.search(words, f"{raised.value} {getattr(raised.value, 'body', '')}")
    assert raised.type.__name__ == getattr(exception, "__name__", exception)
    if failure is LIMITED:
        response = raised.value.response
        headers = response["ResponseMetadata"]["HTTPHeaders"] if api == "converse" else response.headers
        assert headers["retry-after"] == "2"


@pytest.mark.parametrize("status", [429, 500, 502, 529])
@pytest.mark.parametrize(
    ("api", "exception"),
    [
        ("chat", openai.APIError),
        ("responses", openai.APIError),
        ("completions", openai.APIError),
        # These SDKs hand the error on as an event, and the reader raises it.
        ("interactions", (RuntimeError, interaction_errors.APIError)),
        ("cohere_chat", RuntimeError),
        ("messages", anthropic.APIStatusError),
        ("gemini", genai_errors.APIError),
        ("ollama_chat", ollama.ResponseError),
        ("ollama_generate", ollama.ResponseError),
        *(
            (api, botocore.exceptions.EventStreamError)
            for api in ("converse", "invoke_nova", "invoke_chat", "invoke_llama")
        ),
        ("invoke_claude", (ValueError, anthropic.APIError)),
    ],
)
def test_an_error_inside_a_stream_raises_and_is_a_failed_turn(ask, api, exception, status):
    _, decoded = ask(api, True, saying(Turn("Half")))
    body, end = decoded.body, decoded.answer.find(Kind.STOP)[0].frame
    error = decoded.codec.stream_error(body, Failure(status, message="gave out"))
    response = body.with_frames([*body.frames[:end], error]).into(decoded.response)
    with pytest.raises(exception, match="gave out"):
        ask(api, True, lambda *_: response)
    failed = decode(Exchange(decoded.request, response))
    assert failed.refused and (failed.turn.error, failed.turn.complete) == ("gave out", False)
