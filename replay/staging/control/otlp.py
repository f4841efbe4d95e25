"""One OpenTelemetry trace for each run, in the GenAI conventions. No prompt or answer is sent."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from replay.errors import ReplayError
from replay.staging.runs import RunState, RunSummary, faults_at
from replay.trace.nature import Nature
from replay.trace.steps import Step, Trace
from replay.traffic.conversation import Stop
from replay.traffic.text import printable

if TYPE_CHECKING:
    from opentelemetry.context import Context

type _Attributes = dict[str, str | int | float | list[str]]

_PROVIDERS = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}
_FINISH_REASONS = {
    Stop.END: "stop",
    Stop.TOOLS: "tool_call",
    Stop.LENGTH: "length",
    Stop.REFUSAL: "content_filter",
}
_MAX_QUEUED_SPANS = 20_000


class TraceExporter:
    """Sends in batches on a thread of its own. A receiver that is down costs spans, never traffic."""

    def __init__(self, endpoint: str, notice: Callable[[str], None]) -> None:
        """`endpoint` is an OTLP/HTTP receiver, with or without `/v1/traces`."""
        url = _traces_url(endpoint)
        try:
            from opentelemetry.sdk.resources import OTELResourceDetector, Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
            from opentelemetry.sdk.trace.sampling import ALWAYS_ON

            from replay.staging.control.otlp_delivery import Delivery
        except ImportError as error:
            raise ReplayError("sending traces needs the `otel` extra. Install Replay with [otel].") from error
        service = OTELResourceDetector().detect().attributes.get("service.name") or "replay"
        resource = Resource.create({"service.name": service})
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(Delivery(url, notice), _MAX_QUEUED_SPANS, 1000))
        self._tracer = self._provider.get_tracer("replay")

    def export(self, run: RunSummary, trace: Trace) -> None:
        """Once for each finished run. The trace must be of redacted traffic."""
        from opentelemetry.trace import StatusCode, set_span_in_context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        root = self._tracer.start_span(
            printable(f"invoke_agent {run.task}".strip()),
            TraceContextTextMapPropagator().extract({"traceparent": run.traceparent}),
            attributes=_run_attributes(run),
            start_time=_nanoseconds(run.started),
        )
        if run.state in (RunState.FAILED, RunState.ORPHANED):
            root.set_attribute("error.type", run.state.value)
            root.set_status(StatusCode.ERROR)
        for step in trace.compared_steps:
            self._export_step(step, trace, set_span_in_context(root))
        root.end(_nanoseconds(run.ended))

    def close(self) -> None:
        """Sends what is still queued."""
        self._provider.shutdown()

    def _export_step(self, step: Step, trace: Trace, parent: "Context") -> None:
        from opentelemetry.trace import SpanKind, StatusCode

        exchange, began = step.decoded.exchange, trace.cassette.created
        name, attributes = _model_call(step) if step.nature is Nature.MODEL else _other_call(step)
        attributes["http.request.method"] = step.request.method
        attributes["server.address"] = step.request.address.hostname or ""
        attributes["server.port"] = _port(step.request.url)
        attributes["url.path"] = step.request.path
        attributes["http.response.status_code"] = exchange.response.status
        attributes["replay.faults"] = list(faults_at(trace, step))
        start = _nanoseconds(began + exchange.started)
        span = self._tracer.start_span(
            printable(name), parent, SpanKind.CLIENT, _stated(attributes), start_time=start
        )
        for spec in faults_at(trace, step):
            span.add_event("replay.fault", {"replay.fault.spec": printable(spec)}, start)
        if not step.decoded.succeeded:
            status = exchange.response.status
            span.set_attribute("error.type", str(status) if status >= 400 else "_OTHER")
            span.set_status(StatusCode.ERROR)
        span.end(_nanoseconds(began + exchange.ended))


def _traces_url(endpoint: str) -> str:
    with suppress(ValueError):
        address = urlsplit(endpoint.strip())
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            path = address.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
            return address._replace(path=path).geturl()
    # It is not repeated, since it may hold a key.
    raise ReplayError("that is no OTLP address. Write one such as http://127.0.0.1:4318.")


def _port(url: str) -> int:
    try:
        address = urlsplit(url)
        return address.port or (443 if address.scheme in ("https", "wss") else 80)
    except ValueError:
        return 0


def _run_attributes(run: RunSummary) -> _Attributes:
    attributes: _Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.task,
        "gen_ai.conversation.id": run.name,
        "replay.run.state": run.state.value,
        "replay.run.tenant": run.tenant,
        "replay.run.verdict": run.verdict or "",
        "replay.faults": list(run.faults),
    }
    return _stated(attributes)


def _stated(attributes: _Attributes) -> _Attributes:
    """Without what is unknown. Protobuf takes no lone surrogate, and one would cost the whole batch."""
    stated = {key: value for key, value in attributes.items() if value}
    for key, value in stated.items():
        if isinstance(value, str):
            stated[key] = printable(value)
        elif isinstance(value, list):
            stated[key] = list(map(printable, value))
    return stated


def _model_call(step: Step) -> tuple[str, _Attributes]:
    turn, provider = step.decoded.turn, step.decoded.codec.protocol.partition(".")[0]
    return f"chat {step.decoded.model}".strip(), {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": step.decoded.model,
        "gen_ai.usage.input_tokens": turn.usage.input_tokens,
        "gen_ai.usage.output_tokens": turn.usage.output_tokens,
        "gen_ai.response.finish_reasons": [_FINISH_REASONS[turn.stop]] if turn.stop else [],
    }


def _other_call(step: Step) -> tuple[str, _Attributes]:
    if not step.tool:
        return step.request.method, {}
    return f"execute_tool {step.tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": step.tool,
    }


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
