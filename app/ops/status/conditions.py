"""What is the matter with each task. The list, the overview and a task's page all take it from here."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.control.tasks.secrets import WebhookSecrets
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.store import TaskStore
from app.kit.identity.access import Scope
from app.ops.diagnostics.stuck import StuckTasks
from app.runs.models import Reason
from app.runs.storage.store import RunStore
from app.senders.provider import Provider

MOST_READ_BY_ID = 100  # for more tasks than this, searching their whole scope is cheaper

# The gravest first.
TaskCondition = Literal[
    "unreadable",
    "access_revoked",
    "blocked",
    "full",
    "auto_paused",
    "needs_replay",
    "needs_secret",
    "failing",
    "check_failed",
    "needs_review",
    "waiting_approval",
    "paused",
    "disabled",
]
Group = Literal["attention", "failing", "paused"]

GROUPS: dict[Group, Callable[[Collection[TaskCondition]], bool]] = {
    "attention": lambda conditions: any(each not in ("paused", "disabled") for each in conditions),
    "failing": lambda conditions: "failing" in conditions,
    "paused": lambda conditions: "paused" in conditions or "auto_paused" in conditions,
}


@dataclass(frozen=True)
class TaskConditions:
    tasks: TaskStore
    runs: RunStore
    secrets: WebhookSecrets
    providers: Mapping[str, Provider]
    stuck: StuckTasks

    async def of(self, scope: Scope | None, ids: Sequence[str]) -> dict[str, list[TaskCondition]]:
        """For these of the scope's tasks. However many they are, it takes the same few queries."""
        if not ids:
            return {}
        tasks, runs, few = self.tasks, self.runs, ids if len(ids) <= MOST_READ_BY_ID else None
        owned = TaskFilter(scope=scope) if few is None else TaskFilter(ids=few)
        visible = await tasks.visible(scope)

        async def awaiting_secret() -> set[str]:
            issuers = [name for name, provider in self.providers.items() if provider.issues_secret]
            found = tasks.search(replace(owned, providers=issuers, generated_secret=True))
            return {task.id async for task in found if self.secrets.awaits_secret(task)}

        stuck, failures, reviews, approvals, (secretless, disabled, paused, check_failed) = await asyncio.gather(
            self.stuck.of(scope, few),
            runs.outlines.failing(ids),
            runs.inbox.reviews(visible),
            runs.inbox.approvals(None),
            asyncio.gather(
                awaiting_secret(),
                tasks.ids(replace(owned, enabled=False)),
                tasks.ids(replace(owned, pause_causes=["request"])),
                tasks.ids(replace(owned, ack_statuses=["failed"])),
            ),
        )
        paused.update(await tasks.with_paused_schedule())
        auto_paused = {*stuck["failures"], *stuck["budget"]}
        revoked = {task_id for task_id, reason in failures.items() if reason == Reason.ACCESS_REVOKED}
        # What went wrong before someone disabled a task is no longer of concern, but its runs may still wait for them.
        holders: dict[TaskCondition, set[str]] = {
            "unreadable": set(stuck["unreadable"]),
            "access_revoked": revoked & disabled,
            "blocked": set(stuck["blocked"]),
            "full": set(stuck["full"]),
            "auto_paused": auto_paused,
            "needs_replay": set(stuck["needs_replay"]),
            "needs_secret": secretless - disabled,
            "failing": failures.keys() - disabled,
            "check_failed": check_failed - disabled,
            "needs_review": set(reviews),
            "waiting_approval": {each.task_id for each in approvals},
            "paused": paused - auto_paused - disabled,
            "disabled": disabled,
        }
        return {task_id: [condition for condition, its in holders.items() if task_id in its] for task_id in ids}
