"""What is the matter with each task. The list, the overview and a task's page all take it from here."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from app.http.console.latest_runs import failing
from app.kit.storage.mongo import ANY_CASE, Document
from app.runs.models import Reason, State
from app.runs.storage.indexes import IN_QUEUE, IN_REVIEW, QUEUE_INDEX, REVIEW_INDEX
from app.wiring.services import Services

# The gravest first.
Condition = Literal[
    "unreadable",
    "access_revoked",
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

GROUPS: dict[Group, Callable[[Collection[Condition]], bool]] = {
    "attention": lambda conditions: any(each not in ("paused", "disabled") for each in conditions),
    "failing": lambda conditions: "failing" in conditions,
    "paused": lambda conditions: "paused" in conditions or "auto_paused" in conditions,
}


async def conditions_of(services: Services, owner: str | None, ids: Sequence[str]) -> dict[str, list[Condition]]:
    """For these of the owner's tasks, or of anyone's. However many they are, it takes the same few queries."""
    runs, whose = services.database.runs, {"owner_id": owner} if owner else {}

    async def tasks_with(query: Document) -> set[str]:
        found = services.database.tasks.find(query | whose, ["_id"], collation=ANY_CASE if owner else None)
        return {each["_id"] async for each in found}

    async def in_review() -> set[str]:
        found = runs.find(IN_REVIEW | whose, ["task_id"], collation=ANY_CASE, hint=REVIEW_INDEX)
        return {each["task_id"] async for each in found}

    async def awaiting_approval() -> set[str]:
        found = runs.find(IN_QUEUE | {"state": State.WAITING_APPROVAL}, ["task_id"], hint=QUEUE_INDEX)
        return {each["task_id"] async for each in found}

    async def awaiting_secret() -> set[str]:
        issuers = [name for name, provider in services.providers.items() if provider.issues_secret]
        query = {"_id": {"$in": list(ids)}, "trigger.provider": {"$in": issuers}, "generated_secret": {"$ne": None}}
        return {task.id async for task in services.tasks.search(None, query) if services.editor.awaits_secret(task)}

    stuck, failures, secretless, (disabled, paused, check_failed, reviews, approvals) = await asyncio.gather(
        services.progress.stuck(owner and owner.lower()),
        failing(services.database, ids),
        awaiting_secret(),
        asyncio.gather(
            tasks_with({"enabled": False}),
            tasks_with({"$or": [{"paused.cause": "request"}, {"schedule_paused": True}]}),
            tasks_with({"last_ack.ack_status": "failed"}),
            in_review(),
            awaiting_approval(),
        ),
    )
    auto_paused = {*stuck["failures"], *stuck["budget"]}
    revoked = {task_id for task_id, reason in failures.items() if reason == Reason.ACCESS_REVOKED}
    # What went wrong before someone disabled a task is no longer of concern, but its runs may still wait for them.
    holders: dict[Condition, set[str]] = {
        "unreadable": set(stuck["unreadable"]),
        "access_revoked": revoked & disabled,
        "full": set(stuck["full"]),
        "auto_paused": auto_paused,
        "needs_replay": set(stuck["needs_replay"]),
        "needs_secret": secretless - disabled,
        "failing": failures.keys() - disabled,
        "check_failed": check_failed - disabled,
        "needs_review": reviews,
        "waiting_approval": approvals,
        "paused": paused - auto_paused - disabled,
        "disabled": disabled,
    }
    return {task_id: [condition for condition, its in holders.items() if task_id in its] for task_id in ids}
