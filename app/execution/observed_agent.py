"""Counts and traces the calls to an agent."""

from dataclasses import dataclass

from app.agents.interface import Agent, AgentCall, Outcome, Owner, Probe
from app.agents.transcript import Transcript
from app.kit.metrics import INTERRUPTED, Metrics
from app.runs.tracing.interface import Tracing


@dataclass(frozen=True)
class ObservedAgent:
    agent: Agent
    metrics: Metrics
    tracing: Tracing

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        ending = INTERRUPTED
        try:
            with self.metrics.agent_call_seconds.time():
                outcome = await self.tracing.call(self.agent, call, transcript)
            ending = outcome.ending
            return outcome
        finally:
            self.metrics.agent_calls.labels(ending).inc()
            self.metrics.tool_calls.labels("succeeded").inc(transcript.tool_successes)
            self.metrics.tool_calls.labels("failed").inc(transcript.tool_failures)
            self.metrics.agent_warnings.inc(transcript.warnings)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        return await self.agent.rejoin(call, transcript)

    async def cancel(self, call: AgentCall) -> None:
        await self.agent.cancel(call)

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        return await self.agent.probe(agent_id, owner)
