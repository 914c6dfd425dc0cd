"""What an agent can stop to ask, and what it can be told in reply."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

LARGEST_QUESTION_BYTES = 32 * 2**10


class ToolCall(BaseModel):
    name: str
    arguments: str  # JSON text, exactly what the person approves


class FormField(BaseModel):
    name: str
    label: str = ""
    description: str = ""
    type: str = "text"
    choices: list[str] = []
    required: bool = False


class Question(BaseModel):
    kind: Literal["tool_approval", "form_input"]
    prompt: str = ""
    tools: list[ToolCall] = []
    fields: list[FormField] = []
    decisions: list[Literal["approve", "reject"]] = ["approve", "reject"]


@dataclass(frozen=True)
class Reply:
    kind: Literal["tool_approval", "form_input"]
    approved: bool
    values: dict[str, Any]
