"""The types of step, each as its playbook defined it and with the state that it gathers in a run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Discriminator, Tag

from app.agents.usage import Usage
from app.definitions.playbooks.placeholders import paths_in, reaches, texts_in
from app.definitions.playbooks.steps import Gate, WaitFor
from app.expressions.fields import JsonDocument, Schema
from app.expressions.syntax import paths_read

ITEMS_NAMED = 20  # in an error


class ItemList(BaseModel, frozen=True):
    """What `for_each` gave. It is evaluated once, and the items are stored apart from the run."""

    id: str
    count: int
    usage_before: Usage | None = None  # the run's, to which the items' is added
    in_review: list[int] = []  # the indexes of those that may have acted, as of when a worker last left the step


def items_in_words(indexes: Sequence[int]) -> str:
    numbers = ", ".join(str(index + 1) for index in indexes[:ITEMS_NAMED])
    more = f" and {len(indexes) - ITEMS_NAMED} more" if len(indexes) > ITEMS_NAMED else ""
    return f"item{'s' * (len(indexes) > 1)} {numbers}{more}"


class _Step(BaseModel, frozen=True, extra="allow"):
    """It keeps the fields that a later release has stored in it."""

    name: str
    dynamic_agent_id: str | None = None  # also the default of a fallback, should the run fail here
    result: str | None = None  # what later steps can quote
    when: str | None = None
    when_held: bool = False  # it is evaluated once, so that no retry or resumption takes another branch
    skip_reason: str | None = None  # why `when` did not hold
    output_schema: Schema | None = None
    output_json: str | None = None  # as text, since MongoDB can hold neither every key nor every number
    for_each: str | None = None
    max_parallel: int = 1
    items: ItemList | None = None

    @property
    def output(self) -> Any:
        return json.loads(self.output_json or "null")

    @property
    def undecided(self) -> bool:
        return bool(self.when) and not (self.when_held or self.skip_reason or self.item_condition)

    @property
    def item_condition(self) -> str | None:
        """A `when` that reads `item` decides for each item, when they are listed."""
        return self.when if self.for_each and self.when and reaches(paths_read(self.when), "item") else None

    @property
    def unlisted(self) -> bool:
        return bool(self.for_each) and not (self.items or self.skip_reason)

    @property
    def expressions_due(self) -> list[str]:
        """Those that have yet to be evaluated."""
        due = [self.undecided and self.when, *([self.for_each, self.item_condition] if self.unlisted else [])]
        return [each for each in due if each]

    @property
    def texts(self) -> list[str]:
        """Those that can hold placeholders."""
        raise NotImplementedError


class AgentStep(_Step, frozen=True):
    """A task without a playbook has one of these, whose prompt is the run's `request_prompt`."""

    prompt: str = ""
    approval: Gate | None = None
    read_only: bool = False
    tools: list[str] | None = None
    scope: str | None = None

    @property
    def gates_each_item(self) -> bool:
        return bool(self.for_each and self.approval and reaches(paths_in([self.approval.message], []), "item"))

    @property
    def texts(self) -> list[str]:
        return [self.prompt, self.approval.message if self.approval else ""]


class ToolStep(AgentStep, frozen=True):
    """It is an attempt of its agent like any other, in which the tool is called and the model is not."""

    tool: str
    arguments: JsonDocument | None = None

    @property
    def texts(self) -> list[str]:
        return [*super().texts, *(text for _, text in texts_in(self.arguments))]


class EventWait(BaseModel, frozen=True):
    correlation: str
    until: datetime


class EventStep(_Step, frozen=True):
    wait_for: WaitFor
    waiting: EventWait | None = None
    event_key: str | None = None  # of the event that ended the step, which can end no other

    @property
    def output(self) -> Any:
        """The event, if it is JSON that was kept whole."""
        with suppress(ValueError, RecursionError):
            return json.loads(self.result or "")

    @property
    def texts(self) -> list[str]:
        return [self.wait_for.correlation.value]


def is_prompted(step: object) -> bool:
    """Whether the run itself says something to an agent in it. With `for_each`, only its items do."""
    return isinstance(step, AgentStep) and not (isinstance(step, ToolStep) or step.for_each)


def _type_of(step: object) -> str:
    fields = step if isinstance(step, dict) else getattr(step, "__dict__", {})
    return "event" if fields.get("wait_for") else "tool" if fields.get("tool") else "agent"


RunStep = Annotated[
    Annotated[AgentStep, Tag("agent")] | Annotated[ToolStep, Tag("tool")] | Annotated[EventStep, Tag("event")],
    Discriminator(_type_of),
]
