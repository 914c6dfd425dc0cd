"""Comparing a task's changed definition with its past runs."""

import uuid
from datetime import timedelta

from app.kit.clock import now
from app.runs.comparisons.models import Comparison
from tests.support.waiting import eventually


async def start_comparison(task, by=None, playbook=None, last=20, **changes):
    """Returns its path."""
    user = by or task.owner
    body = {"task": await user.get(task.path) | changes, "playbook": playbook, "last": last}
    return f"{task.path}/comparisons/{(await user.post(f'{task.path}/comparisons', body))['id']}"


async def ended(user, path):
    async def has_ended():
        comparison = await user.get(path)
        return comparison if comparison["state"] != "running" else None

    return await eventually(has_ended, "the comparison to end")


async def compared(task, by=None, **options):
    return await ended(task.owner, await start_comparison(task, by, **options))


async def has_compared(task):
    """The id of a comparison that has ended, for a task whose agent could have none."""
    facts = {"requested_by": task.owner.email, "acts_as": task.owner.email, "run_ids": [], "task_json": "{}"}
    times = {"created_at": now(), "expires_at": now() + timedelta(days=1)}
    stored = Comparison(id=str(uuid.uuid4()), task_id=task.id, state="finished", **facts, **times)
    await task.owner.deployment.database.autonomous_comparisons.insert_one({"_id": stored.id} | stored.model_dump())
    return stored.id
