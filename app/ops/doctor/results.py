"""What a check says about one subject, such as MongoDB."""

from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "unused", "warning", "error"]
    subject: str
    detail: str
    fix: str | None = None


ok, unused = partial(CheckResult, "ok"), partial(CheckResult, "unused")
warning, error = partial(CheckResult, "warning"), partial(CheckResult, "error")
