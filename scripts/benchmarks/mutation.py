"""The cost of one mutant in a long cassette, beside that in a short one and that of reading it."""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from replay.faults.mutation.mutator import Mutator
from replay.settings.schema import Settings
from replay.store.cassettes import load, save
from replay.trace.build import build_trace
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import ToolCall, Turn
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response

SPECS = (
    "stream.duplicate@model:last",
    "stream.truncate@model:10",
    "stream.rechunk@model:last",
    "call.duplicate@model:last",
    "call.retype_argument@model:last",
    "json.drop@tool:get_order:last",
    "tool.other_record@tool:get_order:last",
    "http.status@*/orders/A-7",
    "context.injection",
)


def conversation(turns: int) -> Cassette:
    """Each turn is a streamed model call that repeats the history, and the tool call that it asks for."""
    messages: list[object] = [{"role": "user", "content": "Check every order."}]
    exchanges = []
    for turn in range(turns):
        asked = json.dumps({"model": "gpt-4o-mini", "stream": True, "messages": messages}).encode()
        request = Request("POST", "https://model.example/v1/chat/completions", body=asked)
        call = ToolCall("get_order", {"order_id": f"A-{turn}"}, f"call_{turn}")
        order = {"id": f"A-{turn}", "total": turn, "notes": "The parcel was left at the door. " * 10}
        exchanges += [
            Exchange(request, compose(codec_for(request), request, Turn("I will look.", (call,))), 2 * turn),
            Exchange(
                Request("GET", f"https://shop.example/orders/A-{turn}"),
                Response.of_json(200, order),
                2 * turn + 1,
            ),
        ]
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": json.dumps(order)},
        ]
    return Cassette(tuple(exchanges))


def milliseconds(work: Callable[[], object], repeats: int = 200) -> float:
    """The least CPU time, which other processes disturb least."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return 1000 * min(times)


def ready(cassette: Cassette) -> Mutator:
    return Mutator(build_trace(cassette, Settings()))


def main() -> None:
    short, long = conversation(20), conversation(200)
    with tempfile.TemporaryDirectory() as folder:
        save(short, path := Path(folder) / "short.cassette")
        reading = milliseconds(partial(load, path))
    print(f"reading the 20-turn cassette: {reading:.2f} ms")
    indexing = [milliseconds(partial(ready, cassette), 2) for cassette in (short, long)]
    print(f"indexing, once for all mutants: {indexing[0]:.0f} ms at 20 turns, {indexing[1]:.0f} ms at 200")
    mutators = ready(short), ready(long)
    print(f"{'one mutant, ms':40}{'20 turns':>10}{'200 turns':>10}{'200/20':>8}{'200/read':>10}")
    for spec in SPECS:
        few, many = (milliseconds(partial(mutator.mutant, [spec])) for mutator in mutators)
        print(f"{spec:40}{few:10.3f}{many:10.3f}{many / few:8.2f}{many / reading:10.2f}")


if __name__ == "__main__":
    main()
