from dataclasses import replace

import genai_prices
import pytest

from replay.trace.prices import DEFAULT_WINDOW, Model, context_window, price
from replay.traffic.conversation import Usage
from tests.support.builders import Play, model, question, recording, tool, user

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/x/converse"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
GROQ = "https://api.groq.com/openai/v1/chat/completions"
GATEWAY = "http://127.0.0.1:4000/v1/chat/completions"
SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
EVERYWHERE = "openai/gpt-oss-120b"
USED = Usage(100, 10)


def listed(provider, name):
    counts = genai_prices.Usage(input_tokens=100, output_tokens=10)
    return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)


@pytest.mark.parametrize(
    ("provider", "url", "name"),
    [
        ("aws", BEDROCK, SONNET),
        ("aws", BEDROCK, f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{SONNET}"),
        ("aws", BEDROCK, "us.deepseek.r1-v1:0"),
        ("openrouter", OPENROUTER, "anthropic/claude-sonnet-4.5"),
        ("openrouter", OPENROUTER, "deepseek/deepseek-chat"),
        ("openrouter", OPENROUTER, "meta-llama/llama-3.3-70b-instruct:free"),
        ("groq", GROQ, "llama-3.3-70b-versatile"),
        ("groq", GROQ, "deepseek-r1-distill-llama-70b"),
        ("openai", "https://api.openai.com/v1/responses", "gpt-4o"),
    ],
)
def test_an_id_has_its_providers_price_even_behind_a_gateway(provider, url, name):
    assert price(Model(name, url), USED) == price(Model(name, GATEWAY), USED) == listed(provider, name)


def test_the_address_decides_between_providers_and_else_the_higher_price_holds():
    prices = [price(Model(EVERYWHERE, url), USED) for url in (GROQ, OPENROUTER, GATEWAY)]
    at_groq, at_openrouter = listed("groq", EVERYWHERE), listed("openrouter", EVERYWHERE)
    assert at_groq != at_openrouter
    assert prices == [at_groq, at_openrouter, max(at_groq, at_openrouter)]


def test_a_route_is_no_other_model():
    assert price(Model("openai/gpt-4o:nitro", OPENROUTER), USED) == listed("openrouter", "openai/gpt-4o")


@pytest.mark.parametrize(
    "unknown",
    [Model(), Model("llama3.2", GATEWAY), Model("anthropic/claude-sonnet-4.5", "https://api.together.xyz/")],
)
def test_what_a_provider_does_not_list_has_no_price(unknown):
    assert price(unknown, USED) is None


@pytest.mark.parametrize(
    ("name", "url", "window"),
    [
        (SONNET, BEDROCK, 200_000),
        ("mistral.mistral-large-2402-v1:0", GATEWAY, 32_000),
        ("google/gemini-2.5-flash", OPENROUTER, 1_048_576),
        ("qwen/qwen3-32b", GROQ, 131_072),
        (EVERYWHERE, OPENROUTER, 131_072),
        ("our-own", GATEWAY, DEFAULT_WINDOW),
    ],
)
def test_a_window_is_found(name, url, window):
    assert context_window(Model(name, url)) == window


def test_an_overflow_fills_the_window_of_the_recorded_provider():
    asked = replace(question(user("Hi"), model="qwen/qwen3-32b"), url=GROQ)
    (edit,) = Play(recording(tool("GET /a"), model(asked, "Hello")), "context.overflow@1").session.edits
    assert edit.window == 131_072


def test_a_run_that_names_no_provider_costs_what_its_recording_did():
    asked = replace(question(user("Hi"), model=EVERYWHERE), url=OPENROUTER)
    play = Play(recording(model(asked, "Hello")))
    play.send(replace(asked, url="/api/v1/chat/completions"))
    assert play.end().alignment.run.bill.dollars(None) == (listed("openrouter", EVERYWHERE), "")
