"""What is said to a model and what it replies, whatever its host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.agents.interface import AgentCall, CallError, Ending, Owner, Probe
from app.agents.transcript import Transcript
from app.agents.usage import Usage

MAX_STORED_BYTES = 2 * 1024 * 1024


@dataclass(frozen=True)
class ToolDefinition:
    name: str  # `server.tool`
    description: str
    input_schema: Mapping[str, Any]


@dataclass(frozen=True)
class ToolUse:
    id: str  # no other call in its reply has it
    tool: str  # the name of a `ToolDefinition`, or else whatever the model made up
    arguments: dict[str, Any] | None  # None if the model sent anything but a JSON object


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class AssistantMessage:
    """An earlier reply: its `stored` form, or only its text."""

    text: str = ""
    stored: str | None = None


@dataclass(frozen=True)
class ToolMessage:
    """Each call in a reply needs one, right after that reply."""

    call_id: str
    text: str
    failed: bool = False


Message = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str  # without the thinking, and cut at MAX_TEXT_BYTES
    tool_calls: Sequence[ToolUse] = ()
    usage: Usage
    stored: str | None = None  # JSON within MAX_STORED_BYTES, with the thinking. Never shown; None if `text` is all


class ModelError(CallError):
    """A failure that the same request would meet again."""

    def __init__(self, reason: str) -> None:
        super().__init__(Ending.FAILED, reason)


class PromptTooLong(ModelError):
    """The conversation does not fit the model's context. A shorter one may."""


class Model(Protocol):
    async def request(
        self,
        call: AgentCall,
        messages: Sequence[Message],
        transcript: Transcript,
        tools: Sequence[ToolDefinition] = (),
        output_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        """One request, whose text goes into `transcript` as it comes. Raises `CallError` unless the reply is whole.

        Without tools, the host is asked to keep to `output_schema` if it can. The caller has to check that it did.
        """

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        """Checks, at no cost, that the host would take a request."""
