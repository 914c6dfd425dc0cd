"""OpenTelemetry traces from a delivery to its agent calls. The context travels on the run, not through Temporal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.agents.interface import AgentCall, Ending, Outcome, Streaming
from app.agents.transcript import Transcript
from app.runs.models import Run
from app.runs.tracing.interface import Tracing


class OtelTracing(Tracing):
    def __init__(self, endpoint: str, service_name: str) -> None:
        provider = TracerProvider(resource=Resource.create({SERVICE_NAME: service_name}))  # it flushes at exit
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces")))
        self._tracer = provider.get_tracer("autonomous-agents")
        self._format = TraceContextTextMapPropagator()

    def around(self, application: ASGIApp) -> ASGIApp:
        async def traced(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("method") != "POST":  # nothing else starts a run
                await application(scope, receive, send)
                return

            async def send_noting_status(message: Message) -> None:
                if status := message.get("status"):
                    span.set_attribute("http.response.status_code", status)
                    span.set_status(StatusCode.ERROR if status >= 500 else StatusCode.UNSET)
                await send(message)

            with self._span("POST", SpanKind.SERVER, self._context(Headers(scope=scope).get("traceparent"))) as span:
                await application(scope, receive, send_noting_status)
                if route := scope.get("route"):  # its template: the path and the query are the sender's text
                    span.update_name(f"POST {route.path}")

        return traced

    @contextmanager
    def admission(self, run: Run) -> Iterator[str | None]:
        # Only a request has a span to join. Any other that is current was left by whatever began this asyncio task.
        parent = Context() if run.origin.trigger in ("schedule", "fallback") else None
        with self._span("admit run", SpanKind.PRODUCER, parent) as span:
            span.set_attributes({"task.id": run.task_id, "run.id": run.run_id, "run.trigger": run.origin.trigger or ""})
            yield self._traceparent()

    async def call(self, streaming: Streaming, call: AgentCall, transcript: Transcript) -> Outcome:
        with self._span("call agent", SpanKind.CLIENT, self._context(call.traceparent)) as span:
            span.set_attributes({"agent.id": call.agent_id, "agent.conversation.id": call.conversation_id})
            outcome = await streaming(replace(call, traceparent=self._traceparent()), transcript)
            span.set_attribute("agent.ending", outcome.ending.value)
            span.set_status(StatusCode.UNSET if outcome.ending in (Ending.DONE, Ending.ASKED) else StatusCode.ERROR)
            return outcome

    @contextmanager
    def _span(self, name: str, kind: SpanKind, parent: Context | None) -> Iterator[Span]:
        """An exception's message can quote a prompt or a payload, so only its type is kept."""
        with self._tracer.start_as_current_span(
            name, parent, kind, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except BaseException as error:
                span.set_status(StatusCode.ERROR, type(error).__name__)
                raise

    def _context(self, traceparent: str | None) -> Context:
        return self._format.extract({"traceparent": traceparent or ""})

    def _traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        self._format.inject(carrier)
        return carrier.get("traceparent")
