import json

import pytest

from replay.errors import ReplayError
from replay.settings.pin import Pin
from replay.settings.schema import Settings
from replay.store.pins import PinFiles, load_pin, save_pin
from replay.store.settings import load_settings
from replay.trace.build import build_trace
from tests.support.builders import recording, tool

API = """
openapi: 3.1.0
servers: [{url: "https://{region}.shop.example/{base}", variables: {base: {default: v2}}}]
components:
  parameters:
    once: {name: X-Once, in: header, description: Makes the request idempotent.}
paths:
  /quotes:
    post: {summary: Calculates a price, responses: {201: {}}}
  /bikes/{id}:
    post: {operationId: postBike, parameters: [{$ref: "#/components/parameters/once"}], responses: {201: {}}}
  /bikes/nearby:
    post: {operationId: findBikes}
  /bikes/{id}/list:
    post: {summary: Put a bike up for sale}
  /bell:
    get: {operationId: sendRing}
"""
CALLS = recording(
    tool("POST /v2/quotes"),
    tool("POST /v2/bikes/b7", x_once="k"),
    tool("POST /v2/bikes/nearby"),
    tool("POST /v2/bikes/b7/list"),
    tool("GET /v2/bell"),
    tool("POST /quotes"),
)


def settings_with(tmp_path, text, name="api.yaml"):
    (tmp_path / "api.yaml").write_text(text)
    (tmp_path / "replay.yaml").write_text(f"effects:\n  openapi: {name}\n")
    return load_settings(tmp_path / "replay.yaml")


def writes(settings):
    return [
        (each.number, each.is_guess, each.idempotency_key) for each in build_trace(CALLS, settings).effects
    ]


def test_the_file_classes_calls_and_is_not_needed_again(tmp_path):
    settings, files = settings_with(tmp_path, API), PinFiles(tmp_path, "a")
    (tmp_path / "api.yaml").unlink()
    save_pin(Pin(version=1, passes=("recovered",), settings=settings), files)
    in_database = Settings.model_validate_json(settings.model_dump_json(by_alias=True, exclude_unset=True))

    for each in (settings, load_pin(files).settings, in_database):
        assert writes(each) == [(2, False, "k"), (4, False, ""), (5, False, ""), (6, True, "")]


def test_swagger_has_its_base_path_elsewhere(tmp_path):
    api = {"swagger": "2.0", "basePath": "/v2", "paths": {"/quotes": {"post": {"operationId": "getQuote"}}}}

    assert build_trace(CALLS, settings_with(tmp_path, json.dumps(api))).step(1).nature == "read"


@pytest.mark.parametrize(
    ("text", "name", "problem"),
    [
        (API, "gone.yaml", "gone.yaml"),
        (API, "https://shop.example/api.yaml", "Download the file"),
        ("a: [", "api.yaml", "api.yaml, line"),
        ("", "api.yaml", "no OpenAPI file"),
        ("[1]", "api.yaml", "no OpenAPI file"),
        ("{openapi: 3.0.0, paths: {/a: {$ref: a.yaml}, /b: 3}}", "api.yaml", "describes no operation"),
    ],
)
def test_a_bad_file_is_refused_where_it_is_named(tmp_path, text, name, problem):
    with pytest.raises(ReplayError, match=rf"replay.yaml, line 2: effects.openapi.*{problem}"):
        settings_with(tmp_path, text, name)
