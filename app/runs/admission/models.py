"""What admission answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Admitted:
    run_id: str
    duplicate: bool
