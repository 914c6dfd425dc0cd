"""What the rest of the service knows about agents."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from app.agents.questions import Question, Reply
from app.agents.transcript import Transcript


@dataclass(frozen=True)
class Owner:
    """The person a call acts as. Tasks from before CAIPE recorded subjects have none."""

    email: str
    subject: str | None
    scope: str | None = None  # narrows the owner's token


@dataclass(frozen=True)
class AgentCall:
    agent_id: str
    owner: Owner
    conversation_id: str
    trace_id: str
    message: str
    reply: Reply | None = None  # continues the conversation after a question, in place of `message`
    fresh_token: bool = False  # so that a revocation since the last call holds


class Ending(StrEnum):
    """How far a call got, which decides whether it is safe to repeat."""

    DONE = "done"
    ASKED = "asked"  # the agent is paused on a question for a person
    UNAVAILABLE = "unavailable"  # unreachable, 503 or at capacity: the agent did not start, and may later
    NOT_STARTED = "not_started"  # another transient error, and the agent provably did not start
    UNKNOWN = "unknown"  # the agent may have started, and nobody knows what it did
    FAILED = "failed"  # the agent answered with an error or a refusal
    REVOKED = "revoked"  # the owner may no longer use the agent


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    reason: str = ""  # shown to the owner; it can quote the agent, so it is never logged
    question: Question | None = None


@dataclass(frozen=True)
class Probe:
    """What a check of an agent found. `usable` is None when the check itself got no answer."""

    usable: bool | None
    detail: str


class Agent(Protocol):
    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        """Stream one turn into `transcript`. Failures are outcomes, not exceptions."""

    async def cancel(self, call: AgentCall) -> None:
        """Ask the agent to stop the call's conversation. Best effort, and quick."""

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        """Check, without starting a turn, that the agent is there for this owner."""
