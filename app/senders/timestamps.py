"""The time that a sender signs, and how old it may be."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from app.kit.errors import BadRequest, Refusal, Unauthorized
from app.senders.delivery import Delivery, header_entries


@dataclass(frozen=True, kw_only=True)
class Timestamp:
    """Unix seconds that the sender signs along with the body, so that a captured request goes stale."""

    header: str
    template: str
    """The signed bytes, with `{timestamp}`, `{body}` and perhaps `{id}`."""
    tolerance_seconds: int | None = None
    """None leaves it to the operator's replay window. Zero checks no age."""
    required: Literal["always", "with_tolerance", "never"] = "always"
    """Unless it is always required, a timestamp is ignored where there is no tolerance to hold it to."""
    entry: str | None = None
    """Where the header is a comma-separated list, the prefix of the timestamp's entry."""
    iso: bool = False
    """Whether it may also be an ISO 8601 time, which is in UTC unless it says otherwise."""
    when_garbled: type[Refusal] = BadRequest

    @property
    def expected(self) -> bool:
        return self.required == "always" or (self.required == "with_tolerance" and bool(self.tolerance_seconds))

    def read(self, delivery: Delivery) -> str:
        """The timestamp as it was sent, which is empty if it is absent or ignored."""
        if not (self.expected or self.tolerance_seconds):
            return ""
        value = delivery.header(self.header)
        return next(iter(header_entries(value, ",", [self.entry])), "") if self.entry else value

    def check(self, delivery: Delivery, now: float) -> str:
        stamp = self.read(delivery)
        if not stamp:
            if self.expected or self._moved_into(delivery.payload.body):
                raise Unauthorized(f"The timestamp in the {self.header} header is missing.")
            return ""
        age = now - self._seconds(stamp)
        if not math.isfinite(age):
            forms = "a number of Unix seconds" + " or an ISO 8601 time" * self.iso
            raise self.when_garbled(f"The timestamp in the {self.header} header must be {forms}.")
        if self.tolerance_seconds and abs(age) > self.tolerance_seconds:
            raise Unauthorized(
                f"The timestamp in the {self.header} header is more than {self.tolerance_seconds} seconds from now."
            )
        return stamp

    def _seconds(self, stamp: str) -> float:
        with suppress(ValueError):
            return float(stamp)
        if self.iso:
            with suppress(ValueError):
                moment = datetime.fromisoformat(stamp)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return math.nan

    def _moved_into(self, body: bytes) -> bool:
        """A stale request would verify again if its optional timestamp were made the start of its body."""
        before, found, after = self.template.partition("{body}")[0].encode().partition(b"{timestamp}")
        pattern = re.escape(before) + rb"\d{10}(\.\d+)?" + re.escape(after)
        return bool(self.tolerance_seconds and found and re.match(pattern, body))
