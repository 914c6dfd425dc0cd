"""What makes a task fire. These are the shapes of requests, replies and stored documents alike."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, computed_field, model_validator

from app.fields import Editable
from app.schedules.cron import time_zone
from app.webhooks.delivery import HEADER_NAME_PATTERN
from app.webhooks.filters import Filter

LONGEST_INTERVAL = timedelta(days=3660)


def _iana_name(name: str) -> str:
    return time_zone(name.strip()).key


ZoneName = Annotated[str, AfterValidator(_iana_name)]
Count = Annotated[int, Field(gt=0, le=int(LONGEST_INTERVAL.total_seconds()))]
HeaderName = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=HEADER_NAME_PATTERN)]


class TimedTrigger(Editable):
    KEPT = ("missed",)

    missed: Literal["once", "skip"] = Field("once", description="What to do about occurrences missed in downtime.")


class CronTrigger(TimedTrigger):
    type: Literal["cron"]
    schedule: str = Field(max_length=1000, examples=["0 9 * * mon-fri"])
    timezone: ZoneName = "UTC"


class IntervalTrigger(TimedTrigger):
    type: Literal["interval"]
    seconds: Count | None = None
    minutes: Count | None = None
    hours: Count | None = None

    @property
    def period(self) -> timedelta:
        return timedelta(seconds=self.seconds or 0, minutes=self.minutes or 0, hours=self.hours or 0)

    @model_validator(mode="after")
    def _has_a_period(self) -> Self:
        if not timedelta(0) < self.period <= LONGEST_INTERVAL:
            raise ValueError("needs seconds, minutes or hours, and at most ten years in all")
        return self


class ManualTrigger(Editable):
    type: Literal["manual"]


class WebhookTrigger(Editable):
    KEPT = ("dedup_header",)

    type: Literal["webhook"]
    provider: str = Field("generic_hmac", max_length=100)
    dedup_header: HeaderName | Literal[""] | None = None
    filter: Filter | None = None
    secret: SecretStr | None = Field(
        None,
        max_length=4096,
        exclude=True,
        description="Replaces the signing secret of an existing task. It is never shown again.",
    )


class SealedWebhookTrigger(WebhookTrigger):
    """As stored. `secret` is then a plaintext from an old CAIPE document, which the next write seals."""

    dedup_header: str | None = None  # CAIPE stored any text
    secret_envelope: Any = Field(None, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def has_secret(self) -> bool:
        return self.secret_envelope is not None or bool(self.secret)


Trigger = Annotated[CronTrigger | IntervalTrigger | ManualTrigger | WebhookTrigger, Field(discriminator="type")]
StoredTrigger = Annotated[
    CronTrigger | IntervalTrigger | ManualTrigger | SealedWebhookTrigger, Field(discriminator="type")
]
