"""Tools that run inside the agent. Their results can only be changed on the way to the model."""

from collections import Counter
from dataclasses import dataclass, replace
from urllib.parse import quote

from replay.faults.site import NotApplicable, Site
from replay.trace.steps import Step, Trace
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.http import PlainHttp
from replay.traffic.codecs.results import result_value
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Ending, Headers, Request, Response
from replay.traffic.jsonvalue import Json, Path, dump, get, parse, walk, with_value

_HTTP = PlainHttp()


@dataclass(frozen=True, kw_only=True)
class ObservedStep(Step):
    """A call dressed as a plain HTTP exchange, so that any fault on a result applies to it."""

    carrier: Step
    """The model call that first held its result. The two share their number."""
    path: Path

    @property
    def title(self) -> str:
        return f"tool {self.tool}, on its way to the model"

    def carried_by(self, carrier: Step) -> "ObservedStep":
        """The same call, with the result that another edit has left of it."""
        item = next((each for each in carrier.decoded.prompt().items if each.path == self.path), None)
        if item is None:
            raise NotApplicable("its result is gone")
        exchange = replace(self.decoded.exchange, response=_as_response(item.value))
        return replace(self, decoded=Decoded(exchange, _HTTP), carrier=carrier)

    def rerouted(self, site: Site, edit: Edit) -> Edit:
        """The edit of this call's response, made into one of the model's request."""
        response, request = edit.response, self.carrier.request
        is_about_delivery = response.ending is not Ending.COMPLETE or edit.acts_on_process
        is_result = 200 <= response.status < 300 or response.status >= 400
        if is_about_delivery or not is_result or response.body == site.response.body:
            raise NotApplicable("it runs inside the agent, so nothing but its result can be changed")
        if site.is_effect and not edit.committed:
            raise NotApplicable("it runs inside the agent, where it would do its work all the same")
        body, text = request.json(), response.body.decode("utf-8", "replace")
        sent = get(body, *self.path)
        result: Json
        if isinstance(sent, dict):
            # This provider takes an object, so text has to go inside one.
            result = value if isinstance(value := parse(text), dict) else {"result": parse(text, text)}
        elif isinstance(sent, list):
            block = next((at for at, node in walk(sent) if isinstance(get(node, "text"), str)), None)
            result = [{**get(sent, *block), "text": text}] if block else parse(text, text)
        else:
            result = text
        asks = replace(request, body=dump(with_value(body, self.path, result)).encode())
        return replace(edit, response=self.carrier.decoded.response, asks=asks, committed=True)


def observed_steps(trace: Trace) -> list[ObservedStep]:
    ties = [tie for tie in trace.ties if not trace.tools[tie.call.name].intercepted and tie.result]
    totals, steps = Counter(tie.call.name for tie in ties), []
    seen: Counter[str] = Counter()
    for tie in ties:
        if not tie.result or not tie.result.path:
            continue
        tool, carrier = tie.call.name, trace.step(tie.answered_in)
        seen[tool] += 1
        request = Request("POST", f"/{quote(tool, errors='replace')}", body=dump(tie.call.arguments).encode())
        exchange = Exchange(request, _as_response(tie.result.value))
        name = f"tool:{tool}:{seen[tool]}" if totals[tool] > 1 else f"tool:{tool}"
        decoded, classed = Decoded(exchange, _HTTP), tie.classed
        steps.append(
            ObservedStep(
                carrier.number,
                decoded,
                classed,
                tool,
                name,
                carrier.branch,
                carrier=carrier,
                path=tie.result.path,
            )
        )
    return steps


def _as_response(sent: Json) -> Response:
    value = result_value(sent)
    text, kind = (value, "text/plain") if isinstance(value, str) else (dump(value), "application/json")
    return Response(200, Headers.of([("content-type", kind)]), (Chunk(text.encode("utf-8", "replace")),))
