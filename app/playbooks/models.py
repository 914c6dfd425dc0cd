"""A playbook's definition, its draft and its published versions."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from app.errors import BadRequest
from app.fields import LONGEST_PROMPT, AgentId, Description, Duration, EventType, InputName, Name, NotBlank, storable
from app.playbooks.placeholders import input_name, names_in, result_name
from app.webhooks.filters import PAYLOAD_PATH

MOST_STEPS = 20
MOST_INPUTS = 50
LARGEST_DEFINITION_BYTES = 512 * 2**10
FALLBACK_INPUTS = ("deadLetteredWorkflowInstanceId", "deadLetteredWorkflowId", "failureReason")

StepName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^{}\x00-\x1f]{1,100}$")]


class Strict(BaseModel):
    """A misspelt `approval` that was ignored would let a step run unasked."""

    model_config = ConfigDict(extra="forbid")


class PlaybookRef(Strict):
    id: str = Field(max_length=100)
    version: int | None = Field(None, ge=1, le=10**6, description="Null takes the latest when each run starts.")


def _ref_from_id(given: object) -> object:
    return {"id": given} if isinstance(given, str) else given


Reference = Annotated[PlaybookRef, BeforeValidator(_ref_from_id, json_schema_input_type=PlaybookRef | str)]


class Gate(Strict):
    message: str = Field("", max_length=4000, description="What the approver is asked. It can hold placeholders.")
    ttl_seconds: Duration | None = Field(None, description="Otherwise APPROVAL_TTL_SECONDS.")


def _gate_from_flag(given: object) -> object:
    return ({} if given else None) if isinstance(given, bool) else given


class Correlation(Strict):
    path: str = Field(max_length=200, pattern=f"^{PAYLOAD_PATH.pattern}$", description="A dotted path in the event.")
    value: Annotated[str, NotBlank] = Field(
        max_length=1000, description="What must be there. It can hold placeholders."
    )


class WaitFor(Strict):
    event_type: EventType
    correlation: Correlation
    timeout_seconds: Duration


class Step(Strict):
    name: StepName
    dynamic_agent_id: AgentId | None = Field(None, description="Otherwise the playbook's, or else the task's.")
    prompt: str = Field("", max_length=LONGEST_PROMPT)
    wait_for: WaitFor | None = Field(None, description="In place of an agent and a prompt. The event is the result.")
    approval: Annotated[Gate | None, BeforeValidator(_gate_from_flag, json_schema_input_type=Gate | bool | None)] = None
    read_only: bool = False
    scope: str | None = Field(None, max_length=500, description="Narrows the owner's token to these of STEP_SCOPES.")

    def placeholders(self) -> Iterator[str]:
        yield from names_in(self.prompt)
        yield from names_in(self.approval.message if self.approval else "")
        yield from names_in(self.wait_for.correlation.value if self.wait_for else "")


class Input(Strict):
    description: str = Field("", max_length=1000)
    required: bool = False
    default: Annotated[Any, AfterValidator(storable)] = None


class Definition(Strict):
    name: Name
    description: Description | None = None
    dynamic_agent_id: AgentId | None = Field(None, description="The agent of each step that names none.")
    inputs: dict[InputName, Input] = Field({}, max_length=MOST_INPUTS)
    steps: list[Step] = Field(min_length=1, max_length=MOST_STEPS)
    fallback: Reference | None = Field(None, description="The playbook to run when a run of this one fails for good.")

    @model_validator(mode="after")
    def _steps_ask_or_wait(self) -> Self:
        for number, step in enumerate(self.steps, 1):
            if step.wait_for and (step.prompt or step.dynamic_agent_id or step.approval or step.scope):
                raise ValueError(
                    f"Step {number} ({step.name}): with wait_for, give no prompt, agent, approval or scope"
                )
            if not step.wait_for and not step.prompt.strip():
                raise ValueError(f"Step {number} ({step.name}): prompt must not be blank, unless the step has wait_for")
        return self

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        known = [input_name(name) for name in (*self.inputs, *FALLBACK_INPUTS)]
        for number, step in enumerate(self.steps, 1):
            if result_name(step.name) in known:
                raise ValueError(f"Step {number} ({step.name}): an earlier step has this name")
            if unknown := next((name for name in step.placeholders() if name not in known), None):
                raise ValueError(
                    f"Step {number} ({step.name}): {{{{ {unknown} }}}} is unknown. Write inputs.NAME for a declared "
                    "input, steps.NAME.result for an earlier step, or a backslash before braces that are just text"
                )
            known.append(result_name(step.name))
        if len(self.model_dump_json().encode()) > LARGEST_DEFINITION_BYTES:
            raise ValueError(f"A playbook can be at most {LARGEST_DEFINITION_BYTES} bytes")
        return self

    def agents(self, default: str | None) -> list[str | None]:
        """One for each step."""
        return [step.dynamic_agent_id or self.dynamic_agent_id or default for step in self.steps]

    def missing_inputs(self, given: Iterable[str]) -> list[str]:
        needed = {name for name, each in self.inputs.items() if each.required and each.default is None}
        return sorted(needed - set(given))


class Origin(BaseModel):
    template: str
    version: int


class Playbook(BaseModel):
    id: str
    owner_id: str
    draft: Definition
    cloned_from: Origin | None = None
    updated_at: datetime


class Version(BaseModel):
    """Never changed once it is stored."""

    playbook_id: str
    version: int
    definition: Definition
    published_by: str
    published_at: datetime

    @property
    def ref(self) -> PlaybookRef:
        return PlaybookRef(id=self.playbook_id, version=self.version)

    def require_declared(self, inputs: Iterable[str]) -> None:
        """An input that the playbook does not declare is most likely misspelt, and would be ignored."""
        if unknown := set(inputs) - {*self.definition.inputs, *FALLBACK_INPUTS}:
            raise BadRequest(f"The playbook {self.playbook_id!r} declares no input {min(unknown)!r}.")

    def require_runnable(self, agent: str | None, inputs: Iterable[str]) -> None:
        """Every step must have an agent, and every required input must be among `inputs`."""
        for step, its_agent in zip(self.definition.steps, self.definition.agents(agent), strict=True):
            if not (its_agent or step.wait_for):
                raise BadRequest(
                    f"Step {step.name!r} has no agent. Set dynamic_agent_id on it, its playbook or the task."
                )
        if missing := self.definition.missing_inputs(inputs):
            raise BadRequest(f"The playbook {self.playbook_id!r} needs the input {missing[0]!r}, and nothing gives it.")
