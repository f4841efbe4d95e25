"""The way that spans take to an OTLP/HTTP receiver. Needs the `otel` extra."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from replay.staging.control.access import is_loopback

_PATIENCE_SECONDS = 5


class Delivery(SpanExporter):
    """Says when spans are lost, which the SDK only logs."""

    def __init__(self, url: str, notice: Callable[[str], None]) -> None:
        self._notice, self._status = notice, 0
        session = requests.Session()
        session.trust_env = not _has_local_proxy(url)
        session.hooks["response"].append(self._note_status)
        self._exporter = OTLPSpanExporter(url, timeout=_PATIENCE_SECONDS, session=session)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._status = 0
        try:
            result = self._exporter.export(spans)
        except requests.RequestException:  # Older releases of the exporter let it through.
            result = SpanExportResult.FAILURE
        if result is not SpanExportResult.SUCCESS:
            self._notice(f"Traces were lost: {_trouble(self._status)}")
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]

    def _note_status(self, response: requests.Response, **_: object) -> None:
        self._status = response.status_code


def _has_local_proxy(url: str) -> bool:
    """That may well be Replay itself, for which each export would be a new run to export."""
    proxy = requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url)) or ""
    try:
        return is_loopback(urlsplit(proxy if "://" in proxy else f"//{proxy}").hostname or "")
    except ValueError:
        return False


def _trouble(status: int) -> str:
    if not status:
        return "the OTLP receiver did not answer. Check the address: it must be OTLP/HTTP, not gRPC."
    hint = " Put its key in OTEL_EXPORTER_OTLP_HEADERS." if status in (401, 403) else ""
    return f"the OTLP receiver answered {status}.{hint}"
