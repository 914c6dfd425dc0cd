"""Spending of the past, as the ledger stores it."""

import uuid
from datetime import UTC, datetime, time

from app.agents.usage import Usage
from app.kit.clock import now


async def has_spent(task, cost, day=None, agent="priced", **counts):
    """A `cost` of None is a call with no price."""
    priced = {"unpriced_calls": 1} if cost is None else {"known_cost": cost}
    usage = Usage(**{"calls": 1, "input_tokens": 1000, "output_tokens": 100} | priced | counts)
    row = {"_id": uuid.uuid4().hex, "day": datetime.combine(day or now().date(), time.min, UTC), "agent": agent}
    row |= {"task_id": task.id, "task_name": task.created["name"], "owner_id": task.owner.email.lower()}
    await task.owner.deployment.database.autonomous_usage.insert_one(row | usage.model_dump(exclude={"cost"}))
