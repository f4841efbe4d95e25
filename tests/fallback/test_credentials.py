"""The agent's credentials go to the host that it named, and to no other."""

import pytest

from replay.runner.fallback.outgoing import outgoing
from tests.redact.builders import CANARY, OPENAI_KEY
from tests.support.builders import request

PATH = "/v1/chat/completions"
HEADERS = {
    "authorization": f"Bearer {CANARY}",
    "x_amz_security_token": CANARY,
    "helicone_auth": CANARY,
    "cookie": f"sid={CANARY}",
    "x_gateway_config": f'{{"upstream": "{OPENAI_KEY}"}}',
    "anthropic_version": "2023-06-01",
}
ASKED = request(f"POST https://api.example{PATH}?key=k&alt=sse&api_key={CANARY}", {"n": 1}, **HEADERS)


@pytest.mark.parametrize("base", ["https://other.example", "http://api.example", "https://api.example:8443"])
def test_another_origin_gets_no_credential(base):
    sent = outgoing(ASKED, base, "")

    assert (sent.url, sent.body) == (f"{base}{PATH}?alt=sse", ASKED.body)
    assert list(sent.headers) == [("anthropic-version", "2023-06-01")]


@pytest.mark.parametrize("base", [None, "https://API.example:443/v1"])
def test_the_agents_own_host_gets_them(base):
    sent = outgoing(ASKED, base, "")

    assert (sent.headers, sent.address.query) == (ASKED.headers, ASKED.address.query)


@pytest.mark.parametrize(
    ("name", "value"), [("authorization", "Bearer given"), ("x-api-key", "given"), ("api-key", "given")]
)
def test_a_key_that_the_user_gives_goes_where_the_agents_was(name, value):
    asked = request(f"POST https://api.example{PATH}", {}, **{name: CANARY}, x_amz_security_token=CANARY)

    assert list(outgoing(asked, "https://other.example", "given").headers) == [(name, value)]
