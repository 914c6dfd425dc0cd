"""What makes a task fire. These are the shapes of requests, replies and stored documents alike."""

from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    computed_field,
    model_validator,
)

from app.cron.zones import time_zone
from app.definitions.playbooks.models import MOST_INPUTS
from app.expressions.fields import JmesPath, Schema
from app.kit.errors import FieldError
from app.kit.fields import Duration, Editable, EventType, InputName, Name
from app.kit.stored import Stored
from app.kit.validation import in_words, reject
from app.senders.delivery import HEADER_NAME_PATTERN
from app.senders.filters import Filter

LONGEST_INTERVAL = timedelta(days=3660)
DEBOUNCE_KEY = "trigger.debounce.key"
SECRET_FIELDS = ("secret", "secret_envelope", "previous_secret_envelope", "previous_secret_expires_at")


def _iana_name(name: str) -> str:
    return time_zone(name.strip()).key


PayloadPath = Annotated[
    str,
    StringConstraints(max_length=200, pattern=r"^[^.]+(\.[^.]+)*$"),
    in_words("must be names joined by dots, such as issue.title"),
]
ZoneName = Annotated[str, AfterValidator(_iana_name)]
Count = Annotated[int, Field(ge=0, le=int(LONGEST_INTERVAL.total_seconds()))]
# Neither CAIPE nor release 0.1.0 can read a 0.
OptionalCount = Annotated[Count | None, AfterValidator(lambda count: count or None)]
HeaderName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=200, pattern=HEADER_NAME_PATTERN),
    in_words("must be the name of an HTTP header, such as X-Request-Id"),
]


class TimedTrigger(Editable, Stored):
    KEPT: ClassVar[tuple[str, ...]] = ("missed",)

    missed: Literal["once", "skip"] = Field("once", description="What to do about occurrences missed in downtime.")


class CronTrigger(TimedTrigger):
    KEPT = (*TimedTrigger.KEPT, "timezone")

    type: Literal["cron"]
    schedule: str = Field(max_length=1000, examples=["0 9 * * mon-fri"])
    timezone: ZoneName = "UTC"


class IntervalTrigger(TimedTrigger):
    type: Literal["interval"]
    seconds: OptionalCount = None
    minutes: OptionalCount = None
    hours: OptionalCount = None

    @property
    def period(self) -> timedelta:
        return timedelta(seconds=self.seconds or 0, minutes=self.minutes or 0, hours=self.hours or 0)

    @model_validator(mode="after")
    def _has_a_period(self) -> Self:
        if not timedelta(0) < self.period <= LONGEST_INTERVAL:
            raise ValueError("needs seconds, minutes or hours, and at most ten years in all")
        return self


class ManualTrigger(Editable, Stored):
    type: Literal["manual"]


class RateLimit(Stored):
    model_config = ConfigDict(frozen=True)

    limit: int = Field(ge=1, le=1000, description="The most deliveries that become runs within any `seconds`.")
    seconds: int = Field(60, ge=1, le=86400)


class Debounce(Stored):
    model_config = ConfigDict(frozen=True)

    key: JmesPath | None = Field(None, description="JMESPath over the body. Without it, all deliveries are alike.")
    seconds: int = Field(ge=1, le=86400, description="The quiet time.")
    max_wait_seconds: Duration | None = Field(None, description="From a burst's first delivery. Else ten quiet times.")

    @property
    def longest_wait_seconds(self) -> int:
        return self.max_wait_seconds or 10 * self.seconds

    @model_validator(mode="after")
    def _waits_for_one_quiet_time(self) -> Self:
        if self.longest_wait_seconds < self.seconds:
            reject([FieldError(("max_wait_seconds",), "must be at least the quiet time, `seconds`")])
        return self


class InboundTrigger(Editable, Stored):
    """One that is fired by deliveries."""

    KEPT: ClassVar[tuple[str, ...]] = (
        *("condition", "payload_schema", "input_mappings"),
        *("required_inputs", "rate_limit", "debounce"),
    )

    condition: JmesPath | None = Field(None, description="JMESPath over the body. Only a true result starts a run.")
    payload_schema: Schema | None = Field(None, description="A JSON Schema that the body must fit.")
    input_mappings: dict[InputName, PayloadPath] = Field(
        {}, max_length=MOST_INPUTS, description="For each input, the dotted path of the body's field to copy."
    )
    required_inputs: list[InputName] = Field(
        [], max_length=MOST_INPUTS, description="The mapped inputs without which a delivery is rejected."
    )
    rate_limit: RateLimit | None = None
    debounce: Debounce | None = Field(
        None, description="Makes one run, on the newest, of deliveries that come close together."
    )

    def expressions(self) -> dict[str, str]:
        """Further JMESPath, by its field's name, to check at save and to evaluate for each delivery that passes."""
        return {DEBOUNCE_KEY: self.debounce.key} if self.debounce and self.debounce.key else {}


class EventTrigger(InboundTrigger):
    type: Literal["event"]
    event_type: EventType


class WebhookTrigger(InboundTrigger):
    KEPT = (*InboundTrigger.KEPT, "dedup_header", "filter", "include_own_actions", "secret_name", "client_id")

    type: Literal["webhook"]
    provider: str = Field("generic_hmac", max_length=100)
    dedup_header: HeaderName | Literal[""] | None = None
    filter: Filter | None = None
    include_own_actions: bool = Field(
        False, description="Also run for what the accounts in a tool server's `acts_as` did. This can start a loop."
    )
    secret: SecretStr | None = Field(
        None,
        max_length=4096,
        exclude=True,
        description="Replaces the signing secret, and is never shown. A new task takes only its sender's own.",
    )
    secret_name: Name | None = Field(None, description="For agentfleet: verify with this of the operator's secrets.")
    client_id: Name | None = Field(None, description="For agentfleet: take this OAuth client's bearer tokens.")

    @property
    def uses_own_secret(self) -> bool:
        return not (self.secret_name or self.client_id)


class SealedWebhookTrigger(WebhookTrigger):
    """As stored. `secret` is then a plaintext from an old CAIPE document, which the next write seals."""

    dedup_header: str | None = None  # CAIPE stored any text
    secret_envelope: Any = Field(None, exclude=True)
    previous_secret_envelope: Any = Field(None, exclude=True)
    previous_secret_expires_at: datetime | None = Field(None, description="The end of the last rotation's overlap.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def has_secret(self) -> bool:
        return self.secret_envelope is not None or bool(self.secret)


Trigger = Annotated[
    CronTrigger | IntervalTrigger | ManualTrigger | EventTrigger | WebhookTrigger, Field(discriminator="type")
]
StoredTrigger = Annotated[
    CronTrigger | IntervalTrigger | ManualTrigger | EventTrigger | SealedWebhookTrigger, Field(discriminator="type")
]
