"""What admission is given beside a run, and what it answers."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Claim:
    key: str
    task_id: str
    details: dict[str, Any]  # for audit only


@dataclass(frozen=True)
class Admitted:
    run_id: str
    duplicate: bool
