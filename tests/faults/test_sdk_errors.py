"""An injected tool error, as the service's own SDK raises it. Only the recorded success is scripted."""

from contextlib import suppress
from functools import cache

import pytest

from replay.cassette.redact.redactor import Redactor
from replay.traffic.http import Chunk, Response

pytestmark = pytest.mark.slow

ODD = "<&é"


@pytest.fixture
def raised(stage):
    """What `call` raises when its recording, redacted as on disk, is replayed under the fault."""

    def run(call, fault, success=b"{}"):
        def recorded_call():
            # No one body is a whole answer to every SDK, and only the request matters.
            with suppress(Exception):
                call()

        cassette = stage.record(lambda _: Response(200, chunks=(Chunk(success),)), recorded_call)
        name, _, more = fault.partition(",")
        stage.play(Redactor().cassette(cassette), f"{name}@1,{more}".rstrip(","))
        with pytest.raises(Exception) as caught:
            call()
        return caught.value

    return run


@pytest.mark.parametrize(
    ("fault", "exception", "code"),
    [
        ("http.status,code=500", "APIError", None),
        ("http.status,code=402", "CardError", "card_declined"),
        ("http.status,code=403", "PermissionError", None),
        ("http.status,code=404", "InvalidRequestError", "resource_missing"),
        ("http.rate_limit", "RateLimitError", "rate_limit"),
        ("auth.expired", "AuthenticationError", None),
        ("tool.error", "InvalidRequestError", None),
    ],
)
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stripe(stage, raised, version, fault, exception, code):
    import stripe

    client = stripe.StripeClient("unused", base_addresses={"api": stage.url}, max_network_retries=0)
    error = raised(lambda: client.raw_request("post", f"/{version}/refunds", amount=49), fault)
    assert type(error) is getattr(stripe, exception)
    assert (error.error.code, error.request_id) == (code, "req_replay")
    assert error.user_message


@cache
def aws(service, url, attempts=1):
    import boto3
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": attempts, "mode": "standard"}, proxies={})
    session = boto3.Session("unused", "unused", region_name="us-east-1")
    return session.client(service, endpoint_url=url, config=config)


# Each with its codes for 500, 429, 403 and an expired token.
JSON = ("InternalFailure", "ThrottlingException", "AccessDeniedException", "ExpiredTokenException")
XML = ("InternalFailure", "Throttling", "AccessDenied", "ExpiredToken")
S3 = ("InternalError", "SlowDown", "AccessDenied", "ExpiredToken")
AWS_CALLS = [
    ("dynamodb", "list_tables", {}, ("InternalServerError", *JSON[1:])),
    ("sqs", "send_message", {"QueueUrl": "q", "MessageBody": "m"}, JSON),
    ("lambda", "invoke", {"FunctionName": "f"}, JSON),
    ("eventbridgev2", "list_event_buses", {}, JSON),
    ("sns", "publish", {"Message": "m"}, XML),
    ("route53", "list_hosted_zones", {}, XML),
    ("cloudfront", "list_distributions", {}, XML),
    ("s3", "get_object", {"Bucket": "b", "Key": "k"}, S3),
    ("s3", "put_object", {"Bucket": "b", "Key": "k", "Body": b"Action=A&Version=1"}, S3),
    (
        "ec2",
        "describe_regions",
        {},
        ("InternalError", "RequestLimitExceeded", "UnauthorizedOperation", "RequestExpired"),
    ),
]


@pytest.mark.parametrize(("service", "operation", "arguments", "codes"), AWS_CALLS)
def test_aws(stage, raised, service, operation, arguments, codes):
    client = aws(service, stage.url)

    def call():
        getattr(client, operation)(**arguments)

    faults = ("http.status,code=500", "http.rate_limit", "http.status,code=403", "auth.expired")
    errors = [raised(call, fault) for fault in (*faults, f"tool.error,message={ODD}")]
    assert all(isinstance(error, client.exceptions.ClientError) for error in errors), errors
    assert tuple(error.response["Error"]["Code"] for error in errors[:4]) == codes
    assert errors[4].response["Error"]["Message"] == ODD
    assert {error.response["ResponseMetadata"]["RequestId"] for error in errors} == {"replay"}


def test_aws_raises_the_exceptions_that_a_service_names(stage, raised):
    s3, db = aws("s3", stage.url), aws("dynamodb", stage.url)
    missing = "http.status,code=404"
    assert isinstance(raised(lambda: s3.get_object(Bucket="b", Key="k"), missing), s3.exceptions.NoSuchKey)
    assert raised(lambda: s3.head_object(Bucket="b", Key="k"), missing).response["Error"]["Code"] == "404"
    assert isinstance(raised(db.list_tables, missing), db.exceptions.ResourceNotFoundException)
    own = 'http.status,code=400,body={"__type":"ConditionalCheckFailedException"}'
    assert isinstance(raised(db.list_tables, own), db.exceptions.ConditionalCheckFailedException)


@pytest.mark.parametrize(
    ("fault", "exception", "reason"),
    [
        ("http.status,code=404", "NotFound", "notFound"),
        ("http.status,code=503", "ServiceUnavailable", "backendError"),
        ("http.rate_limit", "TooManyRequests", "rateLimitExceeded"),
        ("tool.error", "BadRequest", "badRequest"),
    ],
)
def test_google(stage, raised, fault, exception, reason):
    """Google's Cloud libraries send this header, and raise what this function of theirs makes."""
    import requests
    from google.api_core import client_info, exceptions

    def call():
        headers = {"x-goog-api-client": client_info.ClientInfo().to_user_agent()}
        raise exceptions.from_http_response(requests.get(f"{stage.url}/storage/v1/b/b", headers=headers))

    error = raised(call, fault)
    assert type(error) is getattr(exceptions, exception)
    assert error.errors[0]["reason"] == reason


def test_googles_token_endpoint(stage, raised):
    from google.auth import exceptions
    from google.auth.transport.requests import Request
    from google.oauth2.credentials import Credentials

    user = Credentials(None, "unused", token_uri=f"{stage.url}/token", client_id="a", client_secret="unused")
    error = raised(lambda: user.refresh(Request()), "http.status,code=400")
    assert isinstance(error, exceptions.RefreshError)
    assert error.args[0] == "invalid_grant: Bad Request"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("tool.error", {"message": "disk full"}),
        ("auth.revoked", {"message": "The key was revoked", "extensions": {"code": "UNAUTHENTICATED"}}),
    ],
)
def test_graphql(stage, raised, fault, said):
    from gql import Client, gql
    from gql.transport.exceptions import TransportQueryError
    from gql.transport.requests import RequestsHTTPTransport

    client = Client(transport=RequestsHTTPTransport(f"{stage.url}/api"))
    error = raised(lambda: client.execute(gql("mutation { refund(order: 7) { id } }")), fault, b'{"data":{}}')
    assert isinstance(error, TransportQueryError)
    assert error.errors == [said]


def test_a_tool_at_a_provider_of_models(stage, raised):
    import anthropic
    import openai

    first = openai.OpenAI(base_url=stage.url, api_key="unused", max_retries=0)
    second = anthropic.Anthropic(base_url=stage.url, api_key="unused", max_retries=0)
    error = raised(lambda: first.embeddings.create(model="m", input="a"), "http.rate_limit")
    assert (type(error), error.code) == (openai.RateLimitError, "rate_limit_exceeded")
    error = raised(second.messages.batches.list, "http.rate_limit")
    assert (type(error), error.body["error"]["type"]) == (anthropic.RateLimitError, "rate_limit_error")
