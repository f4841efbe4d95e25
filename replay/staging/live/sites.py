"""A live request as the engine sees a recorded one: classed, tied to its tool, and numbered."""

from collections.abc import Sequence
from dataclasses import replace

from replay.faults.mutation.targets import aims_at
from replay.faults.site import Site, Surroundings
from replay.playback.canonical import canonical
from replay.playback.masks import Masks
from replay.settings.schema import Settings
from replay.staging.live.run import Call, LiveRun
from replay.trace.build import build_trace, classed_step
from replay.trace.nature import Nature
from replay.trace.prices import Model
from replay.trace.selector import Selector
from replay.trace.steps import Step
from replay.trace.verbs import is_write_name
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.base import ModelCodec, ToolCodec
from replay.traffic.codecs.decoded import Decoded, decode
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import Turn
from replay.traffic.exchange import Exchange
from replay.traffic.http import Response

# How far back a request's tool, and its siblings, are looked for.
_RECENT_CALLS = 32
# Reads as a success to every tool codec: plain HTTP, GraphQL and JSON-RPC.
_SUCCESS = Response.of_json(
    200, {"jsonrpc": "2.0", "id": 0, "data": {}, "result": {"content": [{"type": "text", "text": "ok"}]}}
)


class Sites:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def is_aimed_at(self, target: Selector, run: LiveRun, call: Call) -> bool:
        """The cheapest test comes first, since most traffic is not."""
        if target.aims_at_urls and target.matches_request(call.request):
            return True
        group, place = target.position or (target, 0)
        is_model = isinstance(codec_for(call.request), ModelCodec)
        if target.kind == "url" or (group != Selector.of("all") and group.is_for_models != is_model):
            return False
        step = self.step(run, call)
        if aims_at(target, step):
            return True
        if not place or not aims_at(group, step):
            return False
        # A retry has the number of the request that it repeats.
        peers = (each for each in _up_to(run, call) if aims_at(group, self.step(run, each)))
        return list(dict.fromkeys(map(self.key, peers))).index(self.key(call)) + 1 == place

    def key(self, call: Call) -> int:
        """Equal for a request and its retries, whichever model they ask."""
        if call.key is None:
            request, codec = call.request, codec_for(call.request)
            # New masks each time, since their cache would keep the traffic's text.
            form = canonical(codec, request, Masks(self._settings.masks))
            place = (request.address.netloc, request.path) if isinstance(codec, ToolCodec) else ()
            call.key = hash((form.whole.key, place))
        return call.key

    def step(self, run: LiveRun, call: Call) -> Step:
        if call.step is None:
            step = classed_step(1, decode(Exchange(call.request, _SUCCESS)), self._settings.effects, None)
            if step.nature in (Nature.READ, Nature.EFFECT) and not step.call:
                step = self._tied(step, _up_to(run, call)[-_RECENT_CALLS:-1])
            call.step = step
        return call.step

    def before_answer(self, run: LiveRun, call: Call) -> Site:
        """With a made-up success in place of the response that the upstream has not been asked for."""
        calls = _up_to(run, call)
        site = Site(replace(self.step(run, call), number=len(calls)), self._surroundings(run, calls))
        codec, request = site.decoded.codec, call.request
        if isinstance(codec, ModelCodec):
            return site.with_response(compose(codec, request, Turn("The answer is on its way.")))
        return site.with_response(
            codec.reply(request, _SUCCESS) if isinstance(codec, ToolCodec) else _SUCCESS
        )

    def _tied(self, step: Step, earlier: Sequence[Call]) -> Step:
        """A plain HTTP request is named after the call that the model's latest answer asked for."""
        asked = [at for at, each in enumerate(earlier) if isinstance(codec_for(each.request), ModelCodec)]
        if not asked:
            return step
        # With no reply, since the made-up one must not be taken for evidence.
        exchanges = (
            *(each.exchange() for each in earlier[asked[-1] :]),
            Exchange(step.request, Response(204)),
        )
        tied = build_trace(Cassette(exchanges), self._settings).steps[-1]
        return replace(step, tool=tied.tool, classed=tied.classed)

    def _surroundings(self, run: LiveRun, calls: Sequence[Call]) -> Surroundings:
        recent = list(enumerate(calls, 1))[-1 - _RECENT_CALLS :]
        steps = [
            replace(self._answered(run, call), number=number) for number, call in recent[:-1] if call.ending
        ]
        asking = replace(self.step(run, calls[-1]), number=len(calls))
        effects = [step for step in steps if step.nature is Nature.EFFECT and step.committed]
        declared = (tool.name for tool in asking.decoded.prompt().tools if is_write_name(tool.name))
        models = [Model.of(step.decoded) for step in (*steps, asking) if step.nature is Nature.MODEL]
        return replace(
            Surroundings.of([*steps, asking], [(step.number, step.payload) for step in effects]),
            writing_tools=frozenset([*declared, *(step.tool for step in effects)]),
            model=next((model for model in reversed(models) if model.name), Model()),
        )

    def _answered(self, run: LiveRun, call: Call) -> Step:
        step = self.step(run, call)
        if call.ending and step.decoded.response is _SUCCESS:
            step = call.step = replace(step, decoded=Decoded(call.exchange(), step.decoded.codec))
        return step


def _up_to(run: LiveRun, call: Call) -> list[Call]:
    earlier = run.calls[: run.calls.index(call)] if call in run.calls else []
    return [*(each for each in earlier if not each.is_inbound), call]
