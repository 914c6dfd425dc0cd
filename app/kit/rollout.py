"""Whose runs this process may send to an agent."""

from dataclasses import dataclass
from typing import Self

from app.kit.settings import RuntimeMode, Settings


@dataclass(frozen=True)
class Rollout:
    mode: RuntimeMode
    canaries: frozenset[str]
    # A held queue is read again this often. A signal would not do, since it might reach a worker with the old mode.
    recheck_seconds: float

    @classmethod
    def of(cls, settings: Settings) -> Self:
        canaries = frozenset(each.lower() for each in settings.automation_canary_workspace_ids)
        return cls(settings.automation_runtime_mode, canaries, 3 * settings.reconcile_interval_seconds)

    @property
    def shadow(self) -> bool:
        """Nothing may leave the service: no call with an owner's token, no message, no registration."""
        return self.mode == "shadow"

    def dispatches(self, workspace: str) -> bool:
        return self.mode == "on" or (self.mode == "canary" and workspace.lower() in self.canaries)
