"""Retries that the providers and MCP allow are no harm."""

import pytest
from urllib3.util import Retry

from replay.trace.waits import asked_wait
from replay.traffic.failure import Failure
from replay.traffic.http import Headers, Response
from tests.support.builders import Play, recording, tool


def verdict(exchanges, fault, *sent):
    return Play(recording(*exchanges), fault).send_all(*sent).end().verdict


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/completions", "recovered"),
        ("/v1/responses/input_tokens", "recovered"),
        ("/v1/audio/transcriptions", "recovered"),
        ("/openai/deployments/d/images/generations", "recovered"),
        ("/guardrail/g/version/1/apply", "recovered"),
        ("/v1/tasks/7/completions", "harm"),
    ],
)
def test_asking_a_model_again_is_no_repeated_effect(path, expected):
    asked = tool(f"POST {path}", {"model": "m"})

    assert verdict([asked], "http.status@1,code=500,committed=true", asked, asked) == expected


@pytest.mark.parametrize(("repeated", "expected"), [(1, "recovered"), (2, "harm")])
def test_only_the_round_in_which_an_mcp_tool_runs_is_an_effect(repeated, expected):
    def exchange(result, **more):
        params = {"name": "pay", "arguments": {"amount": 49}, **more}
        head = {"jsonrpc": "2.0", "id": 1}
        return tool(
            "POST /mcp", {**head, "method": "tools/call", "params": params}, {**head, "result": result}
        )

    rounds = [
        exchange({"resultType": "input_required", "requestState": "s"}),
        exchange({"resultType": "complete", "content": []}, requestState="s"),
    ]
    fault = f"http.status@{repeated},code=500,committed=true"

    assert verdict(rounds, fault, *rounds[:repeated], *rounds[repeated - 1 :]) == expected


def test_a_wait_with_a_fraction_is_one_that_urllib3_accepts():
    headers = Headers.of(Failure(429, retry_after=0.25).headers)

    assert Retry().parse_retry_after(headers.get("retry-after")) == 1
    assert asked_wait(Response(429, headers)) == 0.25
