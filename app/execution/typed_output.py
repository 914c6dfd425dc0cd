"""Holds any kind of agent to its step's `output_schema`."""

from dataclasses import replace

from app.agents.interface import AgentCall, Ending, Outcome
from app.agents.text import CUT_MARK
from app.agents.transcript import Transcript
from app.runs.machine.steps import LARGEST_STEP_RESULT_BYTES

_TOO_LARGE = Outcome(Ending.FAILED, f"The output is over {LARGEST_STEP_RESULT_BYTES // 2**10} KiB.")


async def checked(outcome: Outcome, call: AgentCall, transcript: Transcript) -> Outcome:
    """It asks nothing again, since the agent may have acted. A model has had its try at a repair by now."""
    if not (call.output and outcome.ending is Ending.DONE):
        return outcome
    if (answer := outcome.output or transcript.text).endswith(CUT_MARK):
        return _TOO_LARGE
    reply = await call.output.read(answer)
    if reply.json is None:
        why = f"does not fit output_schema: {reply.mismatch}" if reply.mismatch else f"was not checked. {reply.fault}"
        return Outcome(Ending.FAILED, f"The answer {why}")
    return _TOO_LARGE if len(reply.json.encode()) > LARGEST_STEP_RESULT_BYTES else replace(outcome, output=reply.json)
