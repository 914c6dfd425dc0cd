"""Counts and traces the calls to an agent."""

from prometheus_client import Histogram

from app.agents.interface import AgentCall, Ending, Outcome, Streaming
from app.agents.transcript import Transcript
from app.kit.metrics import Metrics
from app.runs.tracing.interface import Tracing

INTERRUPTED = "interrupted"  # a call that we ended: cancelled, timed out, or its worker had to stop
CALL_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class Observer:
    def __init__(self, metrics: Metrics, tracing: Tracing) -> None:
        self._tracing = tracing
        self._calls = metrics.counter(
            "agent_calls", "Calls to agents, by how they ended.", ending=[*Ending, INTERRUPTED]
        )
        self._seconds = Histogram(
            "autonomous_agent_call_seconds", "How long they took.", buckets=CALL_SECONDS, registry=metrics.registry
        )
        self._tool_calls = metrics.counter(
            "tool_calls", "Tool calls that agents reported, MCP's among them.", outcome=["succeeded", "failed"]
        )
        self._warnings = metrics.counter(
            "agent_warnings", "Warnings from agents, such as of an MCP server or a credential that is unavailable."
        )

    async def run(self, streaming: Streaming, call: AgentCall, transcript: Transcript) -> Outcome:
        ending = INTERRUPTED
        try:
            with self._seconds.time():
                outcome = await self._tracing.call(streaming, call, transcript)
            ending = outcome.ending
            return outcome
        finally:
            self._calls.labels(ending).inc()
            self._tool_calls.labels("succeeded").inc(transcript.tool_successes)
            self._tool_calls.labels("failed").inc(transcript.tool_failures)
            self._warnings.inc(transcript.warnings)
