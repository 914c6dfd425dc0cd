"""What the rest of the service knows about agents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, Self

from app.agents.output import ExpectedOutput
from app.agents.questions import LARGEST_QUESTION_BYTES, Answer, Question
from app.agents.transcript import Transcript
from app.agents.usage import Meter


@dataclass(frozen=True)
class Owner:
    """The person a call acts as. Tasks from before CAIPE recorded subjects have none."""

    email: str
    subject: str | None
    scope: str | None = None  # narrows the owner's token


@dataclass(frozen=True)
class Exchange:
    """An earlier run of the same conversation."""

    message: str
    answer: str
    remote_task_id: str | None = None


async def _nothing_earlier() -> Sequence[Exchange]:
    return ()


BeforeSend = Callable[[], Awaitable[None]]


async def do_nothing() -> None:
    pass


@dataclass(frozen=True)
class AgentCall:
    agent_id: str
    owner: Owner
    conversation_id: str
    trace_id: str
    message: str
    answer: Answer | None = None  # continues the conversation after a question, in place of `message`
    fresh_token: bool = False  # so that a revocation since the last call holds
    remote_task_id: str | None = None  # from the transcript of the call to continue or to cancel
    earlier: Callable[[], Awaitable[Sequence[Exchange]]] = _nothing_earlier  # read only for an agent that needs it
    traceparent: str | None = None
    run_id: str | None = None
    message_id: str | None = None  # the same each time that this call is tried, so that an agent can tell a repeat
    briefing: str | None = None  # a sentence or two that a named agent gets after the message, such as the date
    output: ExpectedOutput | None = None  # if the answer must hold JSON
    before_send: BeforeSend = do_nothing  # awaited just before each request that starts work
    meter: Meter = field(default_factory=Meter)


class Ending(StrEnum):
    """How far a call got, which decides whether it is safe to repeat."""

    DONE = "done"
    ASKED = "asked"  # the agent is paused on a question for a person
    UNAVAILABLE = "unavailable"  # unreachable, busy or limiting its rate: the agent did not start, and may later
    NOT_STARTED = "not_started"  # another transient error, and the agent provably did not start
    UNKNOWN = "unknown"  # the agent may have started, and nobody knows what it did
    FAILED = "failed"  # the agent answered with an error or a refusal
    REVOKED = "revoked"  # the owner may no longer use the agent
    OVER_BUDGET = "over_budget"  # a cost cap forbade the next call to the model


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    reason: str = ""  # shown to the owner; it can quote the agent, so it is never logged
    question: Question | None = None
    retry_after: float | None = None  # the seconds that the server asked us to wait
    output: str | None = None  # the JSON in the answer, once it is known to fit the call's schema
    checked: bool = False  # the ending is the verdict of that schema


NO_ANSWER = Outcome(Ending.FAILED, "The agent finished without an answer: it sent no text, tool call or artifact.")


@dataclass(frozen=True)
class Probe:
    """What a check of an agent found. `usable` is None when the check itself got no answer."""

    usable: bool | None
    detail: str


class CallError(Exception):
    """A request failed. `outcome` says how far it got."""

    def __init__(self, ending: Ending, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.outcome = Outcome(ending, reason, retry_after=retry_after)
        self.probe = Probe(False if ending in (Ending.FAILED, Ending.REVOKED) else None, reason)

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        return cls(outcome.ending, outcome.reason, outcome.retry_after)


def outcome_of_question(question: Question) -> Outcome:
    """Nobody may approve what they cannot see whole, so a question that cannot be kept whole fails the attempt."""
    if len(question.model_dump_json().encode()) > LARGEST_QUESTION_BYTES:
        reason = f"The agent stopped to ask for input, and its question is over {LARGEST_QUESTION_BYTES} bytes."
        return Outcome(Ending.FAILED, reason)
    return Outcome(Ending.ASKED, question=question)


Streaming = Callable[[AgentCall, Transcript], Awaitable[Outcome]]


class Agent(Protocol):
    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        """Streams one call into `transcript`. Failures are outcomes, not exceptions."""

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        """Follows the call that `call.remote_task_id` names to its end, into a fresh `transcript`. It starts no work.

        None, with nothing written, if this agent's calls do not outlive the worker that began them.
        """
        return None

    async def cancel(self, call: AgentCall) -> None:
        """Asks the agent to stop the call's conversation. Best effort, and quick."""

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        """Checks, without starting any work, that the agent is there for this owner."""
