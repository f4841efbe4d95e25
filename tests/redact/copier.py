"""An agent that reads a text, shows it to its model, and sends on what the model repeats."""

from replay.traffic.codecs.decoded import decode
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response
from tests.support.builders import Play, answered, call, called, model, question, recording, request, user


def copier(send, own_text):
    """Without a text of its own, as from a file, it asks a service for one. Returns what it prints."""
    text = own_text or send(request("GET /file")).result["text"]
    messages = [user("Copy the file."), called(read := call("read")), answered(read, text)]
    (write,) = send(question(*messages)).turn.calls
    send(request("POST /notes", write.arguments))
    return send(question(*messages, called(write), answered(write, "ok"))).turn.text + f"\n{text}"


def recorded(text, is_own):
    """Not yet redacted."""
    exchanges = []

    def send(asked):
        if "openai" not in asked.url:
            exchanges.append(Exchange(asked, Response.of_json(200, {"text": text} if not asked.body else {})))
        elif len(asked.json()["messages"]) == 3:
            exchanges.append(model(asked, "", call("write", "call_2", text=text)))
        else:
            exchanges.append(model(asked, "Copied."))
        return decode(exchanges[-1])

    printed = copier(send, text * is_own)
    return recording(*exchanges, stdout=printed)


def replayed(cassette, own_text):
    """The result, and the run."""
    play = Play(cassette)
    result = play.end(copier(play.send, own_text))
    return result, play.session.cassette(None)
