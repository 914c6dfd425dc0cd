"""Runs with a past."""

import uuid
from datetime import timedelta


async def store_old_run(task, started_at, **fields):
    """As CAIPE's own service stored one. It took two seconds."""
    run_id = str(uuid.uuid4())
    names = {"_id": run_id, "run_id": run_id, "task_id": task.id, "task_name": task.created["name"]}
    times = {"started_at": started_at, "finished_at": started_at + timedelta(seconds=2)}
    run = names | times | {"owner_id": task.owner.email, "status": "success"} | fields
    await task.owner.deployment.database.autonomous_runs.insert_one(run)
    return run_id
