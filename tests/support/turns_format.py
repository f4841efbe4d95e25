"""A conversation of many turns, in the OpenAI chat format."""

import json
import re
from dataclasses import replace

from replay.demo.chat import chat_completion, text_of
from replay.demo.script import ask_for, refund, say


def help_desk(task, results):
    """Refunds when asked to, tells where an order is, and otherwise repeats what it was told."""
    if task.startswith("Please refund"):
        return refund(task, results)
    if not (asked := re.fullmatch(r"Where is (A-\d+)\?", task)):
        return say(f"You said: {task}")
    if not results:
        return ask_for("get_order", {"order_id": asked[1]})
    return say(f"Order {asked[1]} is {json.loads(results[0].content)['status']}.")


def turn_by_turn(script, request):
    """The script is given the user's latest message as its task, and only the results that came since."""
    messages = request.json()["messages"]
    latest = max(index for index, message in enumerate(messages) if message["role"] == "user")
    earlier = sum(message["role"] == "tool" for message in messages[:latest])

    def this_turn(_, results):
        turn = script(text_of(messages[latest]["content"]), results[earlier:])
        return replace(turn, calls=tuple(replace(call, id=f"{call.id}_{latest}") for call in turn.calls))

    return chat_completion(this_turn, request)
