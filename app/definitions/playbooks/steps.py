"""A playbook's steps, as they are written: a prompt, a call to a tool, or a wait for an event."""

from collections.abc import Collection, Iterator
from typing import Annotated

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
)

from app.agents.tools.grants import ToolName, ToolPatterns
from app.definitions.approvers import Approvers, PreventSelfApproval
from app.definitions.playbooks.names import JsonSchema, Names
from app.definitions.playbooks.placeholders import names_in, paths_in, texts_in
from app.expressions import syntax
from app.expressions.fields import JmesPath, JsonDocument, Schema
from app.kit.errors import FieldError
from app.kit.fields import (
    LONGEST_PROMPT,
    AgentId,
    Duration,
    EventType,
    NotBlank,
)
from app.kit.stored import Stored
from app.kit.validation import Path, in_words
from app.senders.filters import PAYLOAD_PATH

MOST_ITEMS = 1000
LARGEST_LIST_BYTES = 2 * 2**20
MOST_PARALLEL = 100

StepName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^[^{}\x00-\x1f]{1,100}$"),
    in_words("must be 1 to 100 characters on one line, without { or }"),
]
EventPath = Annotated[
    str,
    StringConstraints(max_length=200, pattern=f"^{PAYLOAD_PATH.pattern}$"),
    in_words("must be 1 to 8 names of letters, digits, _ and -, joined by dots"),
]


class Gate(Stored):
    message: str = Field("", max_length=4000, description="What the approver is asked. It can hold placeholders.")
    ttl_seconds: Duration | None = Field(None, description="Otherwise APPROVAL_TTL_SECONDS.")
    approvers: Approvers = Field([])  # in place of the task's
    prevent_self_approval: PreventSelfApproval = False


def _gate_from_flag(given: object) -> object:
    return ({} if given else None) if isinstance(given, bool) else given


class DraftCorrelation(Stored):
    path: str = Field("", max_length=200)
    value: str = Field("", max_length=1000)


class Correlation(DraftCorrelation):
    path: EventPath = Field(description="A dotted path in the event.")
    value: Annotated[str, NotBlank] = Field(
        max_length=1000, description="What must be there. It can hold placeholders."
    )


class DraftWaitFor(Stored):
    event_type: str = Field("", max_length=200)
    correlation: DraftCorrelation = DraftCorrelation()
    timeout_seconds: Duration | None = None


class WaitFor(DraftWaitFor):
    event_type: EventType
    correlation: Correlation
    timeout_seconds: Duration


_WAIT_FOR = "In place of an agent and a prompt. The event is the result."
_LEFT_OUT = {
    "wait_for": (
        "prompt",
        "dynamic_agent_id",
        "approval",
        "scope",
        "tool",
        "arguments",
        "tools",
        "output_schema",
        "for_each",
    ),
    "tool": ("prompt", "tools"),
}


class DraftStep(Stored):
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = ""
    dynamic_agent_id: AgentId | None = Field(None, description="Otherwise the playbook's, or else the task's.")
    prompt: str = Field("", max_length=LONGEST_PROMPT)
    tool: ToolName | None = Field(None, description="In place of a prompt: call this tool, under the agent's grants.")
    arguments: JsonDocument | None = Field(
        None, description="For `tool`. Their texts can hold placeholders. A value that is just one keeps its type."
    )
    wait_for: DraftWaitFor | None = Field(None, description=_WAIT_FOR)
    approval: Annotated[Gate | None, BeforeValidator(_gate_from_flag, json_schema_input_type=Gate | bool | None)] = None
    read_only: bool = False
    tools: ToolPatterns | None = Field(
        None, description="Leave a model only those of its tools that match one of these."
    )
    scope: str | None = Field(None, max_length=500, description="Narrows the owner's token to these of STEP_SCOPES.")
    when: JmesPath | None = Field(None, description="JMESPath. Unless its result is true, the step is skipped.")
    output_schema: Schema | None = Field(
        None, description="A JSON Schema that the answer must fit. The JSON in the answer becomes the step's `output`."
    )
    for_each: JmesPath | None = Field(
        None, description=f"JMESPath that gives a list of up to {MOST_ITEMS}. The step is done for each, as `item`."
    )
    max_parallel: int = Field(1, ge=1, le=MOST_PARALLEL, description="How many of those items are under way at once.")

    @property
    def whole_output_schema(self) -> JsonSchema | None:
        """With `for_each`, `output_schema` is that of each item, and the step's output is a list."""
        return {"type": "array", "items": self.output_schema or {}} if self.for_each else self.output_schema

    def placeholders(self) -> Iterator[str]:
        return (name for text in self._texts().values() for name in names_in(text))

    def paths(self, earlier: Collection[str]) -> list[syntax.Path]:
        """What it reads. `earlier` are the names of the steps before it."""
        read = [path for each in (self.when, self.for_each) if each for path in syntax.paths_read(each)]
        return paths_in(self._texts().values(), earlier) + read

    def conflicts(self, earlier: Collection[str]) -> Iterator[FieldError]:
        if self.name and self.name in earlier:
            yield FieldError(("name",), "an earlier step has this name.")
        if self.max_parallel > 1 and not self.for_each:
            yield FieldError(("max_parallel",), "must be left out of a step that has no for_each.")
        if kind := next((name for name in _LEFT_OUT if getattr(self, name)), None):
            for name in _LEFT_OUT[kind]:
                if getattr(self, name):
                    yield FieldError((name,), f"must be left out of a step that has {kind}.")
        elif self.arguments:
            yield FieldError(("tool",), "is required in a step that has arguments.")
        elif not self.prompt.strip():
            yield FieldError(("prompt",), "must not be blank, unless the step calls a tool or waits for an event.")

    def unknown_names(self, known: Names) -> Iterator[FieldError]:
        if self.for_each:
            if problem := known.list_problem(self.for_each):
                yield FieldError(("for_each",), problem)
            known = known.with_item(None if problem else self.for_each)
        if self.when and (problem := known.expression_problem(self.when)):
            yield FieldError(("when",), problem)
        for field, text in self._texts().items():
            if problem := next(filter(None, map(known.placeholder_problem, dict.fromkeys(names_in(text)))), None):
                yield FieldError(field, problem)

    def _texts(self) -> dict[Path, str]:
        return {
            ("prompt",): self.prompt,
            ("approval", "message"): self.approval.message if self.approval else "",
            ("wait_for", "correlation", "value"): self.wait_for.correlation.value if self.wait_for else "",
            **dict(texts_in(self.arguments, ("arguments",))),
        }


class Step(DraftStep):
    name: StepName
    wait_for: WaitFor | None = Field(None, description=_WAIT_FOR)
