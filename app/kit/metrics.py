"""What one process counts. Every label takes its values from a fixed list."""

from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from app.agents.interface import Ending
from app.runs.models import State
from app.triggers.deliveries.outcomes import OutcomeKind

INTERRUPTED = "interrupted"  # a call that we ended: cancelled, timed out, or its worker had to stop
CALL_SECONDS = (0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.deliveries = self._counter(
            "deliveries",
            "Deliveries to tasks that exist, by what became of them.",
            outcome=[*get_args(OutcomeKind), "unverified"],
        )
        self.runs_finished = self._counter(
            "runs_finished", "Runs that a worker ended.", state=[state for state in State if state.finished]
        )
        self.agent_calls = self._counter(
            "agent_calls", "Calls to agents, by how they ended.", ending=[*Ending, INTERRUPTED]
        )
        self.agent_call_seconds = Histogram(
            "autonomous_agent_call_seconds", "How long they took.", buckets=CALL_SECONDS, registry=self.registry
        )
        self.tool_calls = self._counter(
            "tool_calls", "Tool calls that agents reported, MCP's among them.", outcome=["succeeded", "failed"]
        )
        self.agent_warnings = self._counter(
            "agent_warnings", "Warnings from agents, such as of an MCP server or a credential that is unavailable."
        )
        self.reports = self._counter(
            "reports", "Reports of runs.", format=["markdown", "pdf"], outcome=["rendered", "failed"]
        )

    async def exposition(self) -> bytes:
        return generate_latest(self.registry)

    def _counter(self, name: str, description: str, **labels: list[str]) -> Counter:
        counter = Counter(f"autonomous_{name}", description, list(labels), registry=self.registry)
        # Prometheus misses the first increment of a series that it has never seen at zero.
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter
