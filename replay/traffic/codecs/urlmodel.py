"""A model that is named in the URL. Each pattern has a group called `model`."""

import re
from dataclasses import replace
from urllib.parse import quote, unquote

from replay.traffic.http import Request


def model_in_url(pattern: re.Pattern[str], request: Request) -> str:
    found = pattern.search(request.path)
    return unquote(found["model"]) if found else ""


def with_model_in_url(pattern: re.Pattern[str], request: Request, model: str) -> Request:
    path = request.path
    if found := pattern.search(path):
        path = path[: found.start("model")] + quote(model, safe="@") + path[found.end("model") :]
    return replace(request, url=request.address._replace(path=path).geturl())
