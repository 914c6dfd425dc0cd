"""A playbook's definition, its draft and its published versions."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Annotated, Any, Protocol, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from app.definitions.keys import key_of
from app.definitions.playbooks.names import JsonSchema, Names
from app.definitions.playbooks.steps import DraftStep, Step
from app.expressions import syntax
from app.expressions.fields import unknown_field
from app.kit.clock import now
from app.kit.errors import BadRequest, FieldError, concerning
from app.kit.etags import etag_of
from app.kit.fields import (
    AgentId,
    Description,
    InputName,
    Name,
    storable,
)
from app.kit.identity.access import Ownership
from app.kit.stored import Stored
from app.kit.validation import field_errors, reject

MOST_STEPS = 20
MOST_INPUTS = 50
LARGEST_DEFINITION_BYTES = 512 * 2**10
FALLBACK_INPUTS = ("deadLetteredWorkflowInstanceId", "deadLetteredWorkflowId", "failureReason")


class PlaybookRef(Stored):
    id: str = Field(max_length=100)
    version: int | None = Field(None, ge=1, le=10**6, description="Null takes the latest when each run starts.")


def _ref_from_id(given: object) -> object:
    return {"id": given} if isinstance(given, str) else given


Reference = Annotated[PlaybookRef, BeforeValidator(_ref_from_id, json_schema_input_type=PlaybookRef | str)]


class Input(Stored):
    description: str = Field("", max_length=1000)
    required: bool = False
    default: Annotated[Any, AfterValidator(storable)] = None


class Draft(Stored):
    """A playbook while it is being written. Its steps may be missing, blank or in conflict."""

    name: Name
    description: Description | None = None
    dynamic_agent_id: AgentId | None = Field(None, description="The agent of each step that names none.")
    inputs: dict[InputName, Input] = Field({}, max_length=MOST_INPUTS)
    steps: list[DraftStep] = Field([], max_length=MOST_STEPS)
    fallback: Reference | None = Field(None, description="The playbook to run when a run of this one fails for good.")

    @property
    def output_schemas(self) -> list[JsonSchema]:
        """A run's `output` can fit any of them, since the later steps may be skipped."""
        return [step.whole_output_schema or {} for step in self.steps if step.output_schema is not None]

    def find_problems(self) -> list[FieldError]:
        """What keeps it from being published."""
        found = []
        try:
            self.finished()
        except ValidationError as error:
            # Pydantic looks for conflicts only once every field is right by itself.
            found = [*field_errors(error.errors(), PlaybookDefinition), *self._conflicts()]
        return list({each.field: each for each in (*found, *self.unknown_names())}.values())

    def unknown_names(self) -> Iterator[FieldError]:
        """Checked at save only, so that a version stays readable when a later release knows more names."""
        known = Names({*self.inputs, *FALLBACK_INPUTS}, self.output_schemas)
        for index, step in enumerate(self.steps):
            yield from _of_step(index, step.unknown_names(known))
            known.steps[step.name] = step.whole_output_schema if step.prompt else step.whole_output_schema or {}

    def finished(self) -> "PlaybookDefinition":
        return PlaybookDefinition.model_validate(self.model_dump(exclude_defaults=True))

    def require_small(self) -> None:
        if len(self.model_dump_json(include=set(Draft.model_fields)).encode()) > LARGEST_DEFINITION_BYTES:
            raise ValueError(f"A playbook can be at most {LARGEST_DEFINITION_BYTES} bytes")

    def _conflicts(self) -> Iterator[FieldError]:
        for index, step in enumerate(self.steps):
            yield from _of_step(index, step.conflicts([each.name for each in self.steps[:index]]))


def _of_step(index: int, errors: Iterable[FieldError]) -> Iterator[FieldError]:
    return (FieldError(("steps", index, *each.field), each.message) for each in errors)


class PlaybookDefinition(Draft):
    steps: list[Step] = Field(min_length=1, max_length=MOST_STEPS)  # type: ignore[assignment]

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        reject(self._conflicts())
        self.require_small()
        return self

    def agents(self, default: str | None) -> list[str | None]:
        """One for each step."""
        return [step.dynamic_agent_id or self.dynamic_agent_id or default for step in self.steps]

    def paths(self) -> list[syntax.Path]:
        """What its steps read."""
        names = [step.name for step in self.steps]
        return [path for index, step in enumerate(self.steps) for path in step.paths(names[:index])]

    def missing_inputs(self, given: Iterable[str]) -> list[str]:
        needed = {name for name, each in self.inputs.items() if each.required and each.default is None}
        return sorted(needed - set(given))


class Dependent(Protocol):
    """A task, as far as its playbooks are concerned."""

    owner_id: str | None
    team: str | None
    accepted_at: datetime | None
    playbook: PlaybookRef | None
    fallback: PlaybookRef | None
    tools: list[str] | None

    @property
    def ownership(self) -> Ownership: ...


class TemplateRef(Stored):
    template: str
    version: int


class Playbook(BaseModel):
    id: str
    owner_id: str
    team: str | None = None
    key: str = ""
    draft: Draft
    cloned_from: TemplateRef | None = None
    updated_at: datetime  # rises with every edit, so that a write can be made to depend on it
    request_id: str | None = None  # of the request that created it, if that had an idempotency key
    edit_of: datetime | None = Field(None, exclude=True)  # the `updated_at` that storing this is to replace

    def model_post_init(self, _: Any) -> None:
        self.key = self.key or key_of(self.id, self.owner_id)

    @property
    def etag(self) -> str:
        team = {"team": self.team} if self.team else {}
        return etag_of(self.draft.model_dump(mode="json", exclude_defaults=True) | team)

    @property
    def ownership(self) -> Ownership:
        return Ownership(self.owner_id, self.team)

    def serves(self, user: Ownership) -> bool:
        """Whether a task, or another playbook, may name it: one of its team's, or of its owner's."""
        return (self.team is not None and self.team == user.team) or self.owner_id.lower() == (
            user.owner_id or ""
        ).lower()

    def edited(self, draft: Draft) -> Self:
        moment = max(now(), self.updated_at + timedelta(milliseconds=1))
        return self.model_copy(update={"draft": draft, "updated_at": moment, "edit_of": self.updated_at})


class LatestVersion(BaseModel):
    """Only what a draft is compared with, so it can be read even if this release cannot run the version."""

    version: int
    definition: Draft


class Version(BaseModel):
    """Never changed once it is stored."""

    playbook_id: str
    version: int
    definition: PlaybookDefinition
    published_by: str
    published_at: datetime
    team: str | None = Field(None, description="The playbook's team when this was published.")

    @property
    def ref(self) -> PlaybookRef:
        return PlaybookRef(id=self.playbook_id, version=self.version)

    def accepted_by(self, task: Dependent) -> bool:
        """Where a team is involved, others can publish. Their version waits until the task's owner agrees to it."""
        if not (self.team or task.team) or self.published_by.lower() == (task.owner_id or "").lower():
            return True
        return task.accepted_at is not None and self.published_at <= task.accepted_at

    def require_declared(self, inputs: Iterable[str]) -> None:
        """An input that the playbook does not declare is most likely misspelt, and would be ignored."""
        if unknown := set(inputs) - {*self.definition.inputs, *FALLBACK_INPUTS}:
            with concerning("inputs", min(unknown)):
                raise BadRequest(f"The playbook {self.definition.name!r} declares no input {min(unknown)!r}.")

    def require_runnable(self, agent: str | None, inputs: Iterable[str]) -> None:
        """Every step must have an agent, and every required input must be among `inputs`."""
        name = self.definition.name
        for step, its_agent in zip(self.definition.steps, self.definition.agents(agent), strict=True):
            if not (its_agent or step.wait_for):
                with concerning("dynamic_agent_id"):
                    raise BadRequest(f"Step {step.name!r} has no agent. Choose one for it, its playbook or the task.")
        if missing := self.definition.missing_inputs(inputs):
            with concerning("inputs", missing[0]):
                raise BadRequest(f"The playbook {name!r} needs the input {missing[0]!r}, and nothing gives it.")

    def require_described(self, payload_schema: JsonSchema) -> None:
        """Whatever the playbook reads of the payload must be in its schema."""
        for path in self.definition.paths():
            if path[:1] == ("payload",) and (problem := unknown_field(payload_schema, path, 1)):
                with concerning("trigger", "payload_schema"):
                    reads = f"The playbook {self.definition.name!r} reads {syntax.spell(path)}"
                    raise BadRequest(f"{reads}, but by trigger.payload_schema, {problem}")

    def require_fit_as_fallback(self) -> None:
        if missing := self.definition.missing_inputs(FALLBACK_INPUTS):
            needs = f"needs the input {missing[0]!r}, which a failed run cannot give"
            raise BadRequest(f"The fallback {self.definition.name!r} {needs}.")
