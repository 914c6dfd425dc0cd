"""Holds any kind of agent to its step's `output_schema`."""

from dataclasses import replace

from app.agents.interface import AgentCall, Ending, Outcome
from app.agents.output import InvalidOutput
from app.agents.transcript import Transcript


async def checked(outcome: Outcome, call: AgentCall, transcript: Transcript) -> Outcome:
    """It asks nothing again, since the agent may have acted. A model has had its try at a repair by now."""
    if outcome.checked or not (call.output and outcome.ending is Ending.DONE):
        return outcome
    try:
        return replace(outcome, output=await call.output.read(outcome.output or transcript.text), checked=True)
    except InvalidOutput as error:
        return Outcome(Ending.FAILED, str(error), checked=True)
