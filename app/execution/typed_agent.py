"""Holds any kind of agent to its step's `output_schema`."""

from dataclasses import dataclass, replace

from app.agents.interface import Agent, AgentCall, Ending, Outcome, Owner, Probe
from app.agents.text import CUT_MARK
from app.agents.transcript import Transcript
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES

_TOO_LARGE = Outcome(Ending.FAILED, f"The output is over {LARGEST_STEP_RESULT_BYTES // 2**10} KiB.")


@dataclass(frozen=True)
class TypedAgent(Agent):
    """It asks nothing again, since the agent may have acted. A model has had its try at a repair by now."""

    agent: Agent

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        return await _checked(await self.agent.run(call, transcript), call, transcript)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        outcome = await self.agent.rejoin(call, transcript)
        return outcome and await _checked(outcome, call, transcript)

    async def cancel(self, call: AgentCall) -> None:
        await self.agent.cancel(call)

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        return await self.agent.probe(agent_id, owner)


async def _checked(outcome: Outcome, call: AgentCall, transcript: Transcript) -> Outcome:
    if not (call.output and outcome.ending is Ending.DONE):
        return outcome
    if transcript.text.endswith(CUT_MARK):
        return _TOO_LARGE
    reply = await call.output.read(transcript.text)
    if reply.json is None:
        why = f"does not fit output_schema: {reply.mismatch}" if reply.mismatch else f"was not checked. {reply.fault}"
        return Outcome(Ending.FAILED, f"The answer {why}")
    return _TOO_LARGE if len(reply.json.encode()) > LARGEST_STEP_RESULT_BYTES else replace(outcome, output=reply.json)
