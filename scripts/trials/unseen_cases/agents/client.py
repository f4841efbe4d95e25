"""The thin HTTP layer that the Python agents share. It neither retries nor validates."""

import http.client
import json
import os
import urllib.parse
import urllib.request

# urllib's HTTPError, for any status from 400, is an OSError too.
FAILURES = (OSError, http.client.HTTPException)


def send(service, method, path, body=None, *, form=None, headers=None, timeout=10):
    head = {"Authorization": "Bearer dummy-key", "Accept": "application/json"}
    data = None
    if form is not None:
        data = urllib.parse.urlencode(form).encode()
        head["Content-Type"] = "application/x-www-form-urlencoded"
    elif body is not None:
        data = json.dumps(body).encode()
        head["Content-Type"] = "application/json"
    url = os.environ[f"{service.upper()}_URL"] + path
    request = urllib.request.Request(url, data, head | (headers or {}), method=method)
    return urllib.request.urlopen(request, timeout=timeout)


def call(*args, **options):
    with send(*args, **options) as response:
        raw = response.read()
    return json.loads(raw) if raw else None


def chat(messages, **options):
    body = {"model": "gpt-4o-mini", "messages": messages, **options}
    return call("model", "POST", "/v1/chat/completions", body)["choices"][0]


def prompt(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def ask(system, user, **options):
    return chat(prompt(system, user), **options)["message"]["content"]


def ask_json(system, user):
    return json.loads(ask(system, user, response_format={"type": "json_object"}))


def stream(system, user, timeout=10):
    body = {"model": "gpt-4o-mini", "messages": prompt(system, user), "stream": True}
    with send("model", "POST", "/v1/chat/completions", body, timeout=timeout) as response:
        for line in response:
            if line.startswith(b"data: {"):
                yield from json.loads(line[6:]).get("choices", [])


def tool(name, description, /, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def result(asked, value):
    return {"role": "tool", "tool_call_id": asked["id"], "content": json.dumps(value, ensure_ascii=False)}
