"""The conversations and responses that a provider keeps for the agent. None of it is a business write."""

import re
from collections.abc import Mapping

from replay.traffic.codecs.gemini_interactions import GeminiInteractions, is_googles
from replay.traffic.codecs.http import PlainHttp
from replay.traffic.codecs.openai_responses import OpenAIResponses, is_openais
from replay.traffic.codecs.openai_responses_socket import is_handshake
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import Json, get_dict, get_list

_CONVERSATION = re.compile(r"/conversations(?:/(?P<id>[^/]+)(?P<items>/items(?:/[^/]+)?)?)?/?$")
_RESPONSE = re.compile(r"/responses/(?P<id>resp_[^/]+)(?:/cancel|/input_items)?/?$")
_INTERACTION = re.compile(r"/interactions/(?P<id>[^/]+)(?:/cancel)?/?$")


class ProviderStore(PlainHttp):
    def claims(self, request: Request) -> bool:
        path = request.path
        if found := _CONVERSATION.search(path):
            # Help desks have conversations too, and a POST to those is an effect.
            return is_openais(request) or bool(found["items"] and found["id"].startswith("conv_"))
        if _INTERACTION.search(path):
            return is_googles(request)
        return is_handshake(request) or bool(_RESPONSE.search(path) and is_openais(request))

    def is_housekeeping(self, request: Request) -> bool:
        return True

    def error(self, request: Request, failure: Failure) -> Response:
        model = GeminiInteractions() if _INTERACTION.search(request.path) else OpenAIResponses()
        return model.error(request, failure)

    def stand_in(self, request: Request) -> Response | None:
        """The store takes whatever it is given. What it holds, only the recording can say."""
        if request.method == "GET":
            return None
        if found := _CONVERSATION.search(request.path):
            return Response.of_json(200, _conversation_reply(request, found.groupdict()))
        found = _RESPONSE.search(request.path) or _INTERACTION.search(request.path)
        done = {"deleted": True} if request.method == "DELETE" else {"status": "cancelled", "output": []}
        return found and Response.of_json(200, {"id": found["id"], **done})


def _conversation_reply(request: Request, at: Mapping[str, str | None]) -> Json:
    sent, name = request.json(), at["id"] or "conv_replay"
    if at["items"] and request.method == "POST":
        items = [
            {"id": f"item_replay{n}", **get_dict(each)} for n, each in enumerate(get_list(sent, "items"))
        ]
        first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
        return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": False}
    if request.method == "DELETE" and not at["items"]:
        return {"id": name, "object": "conversation.deleted", "deleted": True}
    return {"id": name, "object": "conversation", "created_at": 0, "metadata": get_dict(sent, "metadata")}
