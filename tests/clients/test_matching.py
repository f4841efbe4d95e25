"""What real clients vary without meaning to is matched, and what they mean is not."""

import os

import pytest

from replay import api
from tests.support.agents import ROOT, Agent
from tests.support.upstream import Reply, Upstream

LINKS = ["</listing?page=2>; rel=next", "</listing?page=9>; rel=last"]


class Repeated(list):
    """Header fields, among which a name may occur twice."""

    def items(self):
        return self


def moved(status):
    return lambda request: Reply(b"", status, {"Location": request.target.removeprefix("/old")})


def claim(request):
    made = request.json()["id"]
    return Reply(request.body, 201, {"Content-Type": "application/json", "Location": f"/claims/{made}"})


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    path = tmp_path_factory.mktemp("untidy") / "run.cassette"
    with Upstream() as upstream:
        upstream.routes |= {
            "GET /old/*": moved(302),
            "POST /old/*": moved(307),
            "GET /listing": lambda request: Reply(b"[]", 200, Repeated(("Link", each) for each in LINKS)),
            "POST /claims": claim,
            "POST /photos": lambda request: Reply.of_json({"stored": True}, 201),
            "GET /claims/*": lambda request: Reply.of_json({"id": request.path.split("/")[-1]}),
        }
        command = Agent(ROOT / "tests/agents/untidy.py").command(upstream.url)
        outcome = api.record(command, path, upstream_ca=upstream.ca).outcome
        assert outcome.exit_code == 0, outcome.stderr
        assert upstream.requests[0].headers.get_all("Accept-Language") == ["en", "fr"]
        upstream.requests.clear()
        yield lambda **env: api.run(path, command, env={**os.environ, **env})
        assert upstream.requests == []


def test_order_boundaries_redirects_and_made_up_ids_do_not_count(replayed):
    result = replayed(REVERSED="1")

    assert (result.verdict, result.changes) == ("same", ())
    recorded, run = result.alignment.baseline.cassette.exchanges, result.cassette.exchanges
    assert [each.response.status for each in run] == [302, 200, 307, 201, 201, 200]
    assert all(old.request != new.request for old, new in zip(recorded, run, strict=True))
    assert recorded[4].request.headers.get("content-type") != run[4].request.headers.get("content-type")
    assert str(LINKS) in result.outcome.stdout.decode()
    assert run[5].request.path == f"/claims/{run[3].request.json()['id']}" != recorded[5].request.path


@pytest.mark.parametrize(
    ("change", "verdict", "place"),
    [("PHOTO", "harm", "photo"), ("MIXED_UP", "harm", "claim"), ("TAG", "needs_model", "query.tag[1]")],
)
def test_another_file_id_or_query_value_does_count(change, verdict, place, replayed):
    result = replayed(**{change: "x"})

    assert result.verdict == verdict
    assert [difference.path for difference in result.changes[0].differences] == [place]
