"""A request to a model whose API no codec knows, told by what it sends."""

import re

from replay.trace.verbs import words
from replay.traffic.jsonvalue import Json, get, get_dict, get_list, get_text

_PROMPTS = ("prompt", "input", "inputs", "inputtext", "text", "message", "messages", "contents", "query")
_SAMPLING = re.compile(r"max(new|output|completion|gen)?(tokens|len)(tosample)?|(n|num)predict|topp")
# These take a model and a prompt too, and decide nothing.
_NO_ANSWER = re.compile(r"token|embed|rerank|moderat|classif", re.IGNORECASE)


def asks_a_model(path: str, payload: Json) -> bool:
    """A saved transcript ends with an answer, and a saved prompt or agent has a name. Neither asks."""
    top = _members(payload)
    if "name" in top or "title" in top or _NO_ANSWER.search(path[-200:].rpartition("/")[2]):
        return False
    inner = [*top.values(), *(get(top, "instances", 0),)]
    members = {name: value for each in inner for name, value in _members(each).items()} | top
    turns = get_list(members, "messages") or get_list(members, "contents")
    if get_text(turns, -1, "role").lower() in ("assistant", "model"):
        return False
    has_prompt = any(members.get(name) for name in _PROMPTS)
    if has_prompt and any(map(_SAMPLING.fullmatch, members)):
        return True
    is_worded = get_text(turns, -1, "role") or members.get("prompt") or members.get("inputs")
    has_model = any(get_text(members, name) for name in ("model", "modelid", "modeluri"))
    return bool(is_worded) and (has_model or "temperature" in members)


def _members(value: Json) -> dict[str, Json]:
    return {"".join(words(name)): member for name, member in get_dict(value).items() if len(name) < 40}
