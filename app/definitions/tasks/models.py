"""A task, as its owner gives it and as the service holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.agents.tools.grants import ToolPatterns
from app.definitions.approvers import Approvers, PreventSelfApproval
from app.definitions.keys import key_of
from app.definitions.playbooks.models import Reference, Version
from app.definitions.playbooks.steps import Step
from app.definitions.tasks.authors import StoredHeader
from app.definitions.tasks.triggers import (
    SECRET_FIELDS,
    InboundTrigger,
    SealedWebhookTrigger,
    StoredTrigger,
    Trigger,
)
from app.expressions.fields import JmesPath, Schema
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.kit.etags import etag_of
from app.kit.fields import (
    LONGEST_PROMPT,
    AgentId,
    Description,
    Duration,
    Editable,
    Email,
    Inputs,
    JsonObject,
    Name,
    NotBlank,
    Team,
    without_nulls,
)
from app.kit.identity.access import Ownership
from app.kit.ids import digest
from app.kit.stored import Stored

NotifyEvent = Literal["failure", "review", "approval", "pause", "success"]
Dollars = Annotated[float, Field(gt=0, le=1_000_000, allow_inf_nan=False)]


class Ack(Stored):
    """The result of the last check of the task's agent, which the CAIPE UI shows on the task's row."""

    ack_status: Literal["ok", "warn", "failed", "pending"]
    ack_detail: str = ""
    routed_to: str | None = None
    tools: list[Any] = Field([])
    available_agents: list[Any] = Field([])
    credentials_status: dict[str, Any] = Field({})
    dry_run_summary: str = ""
    ack_at: str = Field(default_factory=lambda: now().isoformat().replace("+00:00", "Z"))


class Pause(Stored):
    cause: Literal["request", "budget", "failures"] = "request"
    reason: str
    since: datetime = Field(default_factory=now)
    next_trial_at: datetime | None = Field(None, description="After failures: when one run is next tried.")
    trials: int = Field(0, description="How many runs have been tried during the pause.")
    trial_run_id: str | None = Field(None, description="The latest of them.")

    def trial_is_due(self, moment: datetime) -> bool:
        return self.cause == "failures" and (self.next_trial_at or self.since) <= moment


class Notify(Stored):
    to: list[Annotated[str, Field(max_length=320)]] = Field(
        min_length=1, max_length=10, description="Names of the operator's destinations, or email addresses."
    )
    events: list[NotifyEvent] = Field(["failure", "review", "approval", "pause"], min_length=1, max_length=5)
    when: JmesPath | None = Field(
        None,
        description="JMESPath over `result` and `output`. A success is sent only if it is true; no other event is "
        "held back. It adds `success` to the default events.",
    )

    def model_post_init(self, _: Any) -> None:
        if self.when and "events" not in self.model_fields_set:
            self.events = [*self.events, "success"]


class Budget(Stored):
    max_runs_per_day: int | None = Field(None, ge=1, le=100_000, description="A day begins at midnight UTC.")
    max_consecutive_failures: int | None = Field(
        None, ge=0, le=1000, description="Pause after this many. 0 means never, and null the operator's default."
    )
    max_cost_per_run: Dollars | None = Field(None, description="In US dollars. A run that has cost this is stopped.")
    max_cost_per_day: Dollars | None = Field(None, description="The task's runs together. This also pauses the task.")
    max_cost_per_month: Dollars | None = Field(None, description="The same, for a calendar month in UTC.")


class Concurrency(Stored):
    model_config = ConfigDict(frozen=True)

    key: JmesPath = Field(description="JMESPath over the payload. Runs with the same value go one at a time, in order.")
    limit: int = Field(ge=1, le=100, description="How many keys may have an agent call open at once.")


class TaskDefinition(Editable):
    """What an owner writes, apart from the trigger."""

    KEPT = (
        *("metadata", "budget", "notify", "read_only", "timeout_seconds", "max_queue_seconds"),
        *("tools", "output_schema", "remember"),
        *("follow_up_users", "playbook", "inputs", "fallback", "concurrency"),
        *("team", "team_may_instruct", "approvers", "prevent_self_approval"),
    )

    name: str
    description: str | None = None
    agent: str | None = Field(None, description="From early CAIPE versions. It has no effect.")
    dynamic_agent_id: str | None = None
    prompt: str = ""
    llm_provider: str | None = Field(None, description="From early CAIPE versions. It has no effect.")
    enabled: bool = True
    metadata: dict[str, Any] = Field({})
    playbook: Reference | None = Field(None, description="Run this instead of the prompt.")
    inputs: Inputs = Field({}, description="For the playbook's placeholders, or else appended to the prompt.")
    fallback: Reference | None = Field(None, description="The playbook to run when a run fails for good.")
    budget: Budget | None = None
    notify: Notify | None = None
    read_only: bool = Field(
        False,
        description="The agent changes nothing: a model gets only its `read` tools, and another agent's uncertain "
        "attempt may be repeated.",
    )
    tools: ToolPatterns | None = Field(
        None, description="Leave a model only those of its tools that match one of these."
    )
    output_schema: Schema | None = Field(
        None, description="A JSON Schema that the answer must fit. The JSON in the answer becomes the run's `output`."
    )
    remember: bool = Field(False, description="Tell the agent the result of the task's last successful run.")
    timeout_seconds: Duration | None = Field(None, description="The longest that one attempt may take.")
    max_queue_seconds: Duration | None = Field(None, description="A run that waited longer than this is skipped.")
    concurrency: Concurrency | None = Field(None, description="Without it, the task has one run under way at a time.")
    follow_up_users: list[Email] = Field([], max_length=100, description="Who else may instruct the agent from Webex.")
    team: Team | None = Field(None, description="A group at the OIDC issuer. Its members see, run, edit and decide.")
    team_may_instruct: bool = Field(False, description="Members' inputs, follow-ups and answers may run as the owner.")
    approvers: Approvers = Field([])
    prevent_self_approval: PreventSelfApproval = False


class Task(TaskDefinition):
    id: str
    key: str = ""
    trigger: StoredTrigger
    owner_id: str | None = None
    owner_sub: str | None = None
    last_ack: Ack | None = None
    paused: Pause | None = None

    edits: int = 0  # every write counts, and is stored as `revision`; 0 is a document that only CAIPE has written
    last_revision: StoredHeader | None = None
    created_at: datetime = Field(default_factory=now)
    scheduled_since: datetime = Field(default_factory=now)  # earlier occurrences never run
    resumed_at: datetime | None = None  # when a pause ended or a resumed run succeeded; earlier failures do not count
    schedule_paused: bool = False  # by an operator, in Temporal
    unpause_seen_at: datetime | None = None  # when the Schedule was first seen unpaused; Temporal does not record it
    caipe_schedule: str | None = None  # the cron expression as CAIPE stored it; its rules hold until that is edited
    caipe_timeout_seconds: float | None = None  # CAIPE 0.6.0's limit on silence; only kept, for a rollback
    request_id: str | None = None  # of the request that created it, if that had an idempotency key
    generated_secret: str | None = None  # the digest of an envelope whose secret nobody gave us
    accepted_at: datetime | None = None  # the owner has agreed to the playbook versions published until then
    self_approval_allowed_at: datetime | None = None  # `prevent_self_approval` still holds for the runs before this

    def model_post_init(self, _: Any) -> None:
        self.key = self.key or key_of(self.id, self.owner_id or "")

    @property
    def awaits_owner(self) -> bool:
        """An admin has handed a team's task to someone who has not agreed to it yet."""
        return self.team is not None and self.accepted_at is None

    @property
    def ownership(self) -> Ownership:
        return Ownership(self.owner_id, self.team, self.team_may_instruct)

    @property
    def editable(self) -> dict[str, Any]:
        """The owner and what a PUT would overwrite, without secrets or the service's own bookkeeping."""
        covered = {*TaskDefinition.model_fields, "trigger", "owner_id"}
        secrets = {"trigger": {*SECRET_FIELDS, "has_secret"}}
        return self.model_dump(mode="json", include=covered, exclude=secrets, exclude_defaults=True)

    @property
    def etag(self) -> str:
        return etag_of(self.editable)

    @property
    def revision_number(self) -> int | None:
        """None for the moment until we have stored what CAIPE's service wrote."""
        if (header := self.last_revision) is None:
            return 1 if self.edits else None
        changed_unrecorded = header.edits != self.edits and header.etag != self.etag  # by an earlier release
        return header.number + changed_unrecorded

    @property
    def has_generated_secret(self) -> bool:
        """False again once the secret has been replaced, by whatever means."""
        trigger = self.trigger
        return isinstance(trigger, SealedWebhookTrigger) and self.generated_secret == digest(trigger.secret_envelope)

    @property
    def workspace(self) -> str:
        """Whose limits the task's runs count against."""
        return self.owner_id.lower() if self.owner_id else self.id

    @property
    def input_names(self) -> set[str]:
        """Those that the task gives, and those that its trigger maps."""
        mapped = self.trigger.input_mappings if isinstance(self.trigger, InboundTrigger) else ()
        return {*without_nulls(self.inputs), *mapped}

    @property
    def has_cost_cap(self) -> bool:
        budget = self.budget
        return bool(budget and (budget.max_cost_per_run or budget.max_cost_per_day or budget.max_cost_per_month))

    @property
    def concurrency_limit(self) -> int:
        return self.concurrency.limit if self.concurrency else 1

    def agent_steps(self, version: Version) -> list[tuple[Step, str]]:
        """Each step that calls an agent, with that agent's name, which is empty if nothing names one."""
        pairs = zip(version.definition.steps, version.definition.agents(self.dynamic_agent_id), strict=True)
        return [(step, agent or "") for step, agent in pairs if not step.wait_for]

    def require_fit(self, version: Version) -> None:
        """Raises `BadRequest` unless the task gives the playbook what it needs, and nothing else."""
        if self.output_schema is not None:
            raise BadRequest("output_schema: must be left out of a task with a playbook. Give it to a step.")
        if self.remember:
            raise BadRequest("remember: must be left out of a task with a playbook. Quote {{ previous.result }} there.")
        if isinstance(self.trigger, InboundTrigger) and self.trigger.payload_schema:
            version.require_described(self.trigger.payload_schema)
        version.require_declared(self.input_names)
        # Whoever starts a manual task can give the rest.
        given = version.definition.inputs if self.trigger.type == "manual" else self.input_names
        version.require_runnable(self.dynamic_agent_id, given)

    def holds(self, *, begun: bool) -> bool:
        """Whether a pause keeps a queued run waiting. Only a person's pause stops one that has begun.

        Disabling outranks a pause: the queued runs are then dispatched, to be recorded as skipped.
        """
        return self.enabled and self.paused is not None and not (begun and self.paused.cause != "request")


class TaskInput(TaskDefinition):
    name: Name = Field(examples=["Nightly report"])
    description: Description | None = None
    agent: str | None = Field(None, max_length=200)
    dynamic_agent_id: AgentId | None = Field(None, examples=["reporter"])
    prompt: str = Field("", max_length=LONGEST_PROMPT, examples=["Summarise yesterday's incidents."])
    llm_provider: str | None = Field(None, max_length=200)
    metadata: JsonObject = Field({})
    trigger: Trigger
    owner_id: str | None = Field(None, max_length=320, description="An admin may create a task for someone else.")

    @field_validator("prompt", mode="before")
    @classmethod
    def _null_is_blank(cls, given: object) -> object:
        return "" if given is None else given

    @property
    def from_caipe_form(self) -> bool:
        """Only the CAIPE UI sends the two unused fields, and yet leaves out `read_only`."""
        return self.model_fields_set & {"agent", "llm_provider", "read_only"} == {"agent", "llm_provider"}


class NewOwner(BaseModel):
    owner_id: Email
    owner_sub: Annotated[str, Field(max_length=255), NotBlank]
    keep_secret: bool = Field(False, description="Leave the webhook secret as it is, though the last owner knows it.")


@dataclass(frozen=True)
class Saved:
    task: Task
    webhook_setup: dict[str, str] | None = None  # set if saving made a secret, and empty if the sender issues it
    notes: Sequence[str] = ()  # set if saving gave it a new owner
