"""Fills a deployment far faster than its API could, with the documents that the service itself would write."""

import asyncio
import itertools
import random
import uuid
from datetime import UTC, datetime, time, timedelta

from bson import Timestamp

from app.agents.usage import Usage
from app.control.audit import AuditEntry
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.documents import task_fields
from app.definitions.tasks.models import Ack, Task
from app.kit.clock import now
from app.kit.settings import Settings
from app.runs.drafts import draft
from app.runs.machine import lifecycle
from app.runs.models import PREVIEW_CHARACTERS, RawDelivery, State
from app.runs.storage.documents import run_fields
from benchmarks import bodies
from benchmarks.harness import in_parallel
from tests.support.users import GITHUB, task_body
from workflows.messages import TaskState
from workflows.task import TaskWorkflow, task_workflow_id, versioned_queue

TASKS_AN_OWNER = 50
CRON_TASKS_AN_OWNER = 2
RUNS_A_TASK = 10
HISTORY = timedelta(days=2)
DAYS_OF_USAGE = 30
DESCRIPTION = (
    f"Each owner has {TASKS_AN_OWNER} tasks ({CRON_TASKS_AN_OWNER} cron, the rest webhook) with {RUNS_A_TASK} finished "
    "runs each, written straight to MongoDB.\n  The cron tasks get their Schedules and workflows from the service. The "
    "others' workflows are open in Temporal\n  but not begun, which is as idle as waiting for a signal, and uncached "
    "as after a restart."
)


def email(owner):
    return f"owner-{owner}@example.com"


def task_id(owner, number):
    return f"triage-{number:02}-{owner}"


def trigger(number):
    not_today = {"type": "cron", "schedule": f"0 {(now().hour + 12) % 24} * * *"}
    return not_today if number % TASKS_AN_OWNER < CRON_TASKS_AN_OWNER else GITHUB


def new_task(owner, number):
    fields = task_body(trigger(number))
    whose = {"owner_id": email(owner), "owner_sub": f"subject-{owner}"}
    return Task(id=task_id(owner, number), edits=1, last_ack=Ack(ack_status="ok"), **fields, **whose)


def finished_runs(task, count, size):
    """Documents whose payload and response each have `size` bytes. They differ only in their ids and times."""
    chance, moment = random.Random(task.id), now()
    response = bodies.prose(size, chance)
    context = RawDelivery(body=bodies.body(size), content_type="application/json", source="github", event="push")
    output = {"response_full": response, "response_preview": response[:PREVIEW_CHARACTERS]}
    run = lifecycle.open_attempt(draft(task, "webhook", delivery=context, **output), moment)
    fields = run_fields(lifecycle.finish(run, State.SUCCESS, None, None, moment)) | {"position": Timestamp(0, 0)}
    for _ in range(count):
        ids = dict.fromkeys(("_id", "run_id", "root_run_id"), str(uuid.uuid4()))
        at = moment - HISTORY * chance.random()
        yield fields | ids | dict.fromkeys(("received_at", "queued_at", "started_at", "finished_at"), at)


async def seed(deployment, owners):
    """The worker must be stopped, or it would begin every workflow."""
    tasks = [new_task(owner, number) for owner in owners for number in range(TASKS_AN_OWNER)]
    hooked = [task for task in tasks if task.trigger.type == "webhook"]

    async def store(start):
        batch = tasks[start : start + TASKS_AN_OWNER]
        await deployment.database.autonomous_tasks.insert_many(
            {"_id": task.id, "synced": task.trigger.type == "webhook"} | task_fields(task) for task in batch
        )
        await deployment.database.autonomous_runs.insert_many(
            run for task in batch for run in finished_runs(task, RUNS_A_TASK, 300)
        )

    async def open_workflow(task):
        await deployment.temporal.start_workflow(
            TaskWorkflow.run,
            TaskState(task.id),
            id=task_workflow_id(task.id),
            task_queue=versioned_queue(Settings.model_construct().temporal_task_queue),
            start_delay=timedelta(days=1),
        )

    await asyncio.gather(
        in_parallel(store, range(0, len(tasks), TASKS_AN_OWNER), at_once=1), in_parallel(open_workflow, hooked, 8)
    )


async def seed_team(database, owner, team, size, playbooks):
    """Tasks of which every other runs one of the playbooks, with their runs, audit entries and usage.

    They get their workflows when they are first run.
    """
    ours = {"owner_id": owner.email, "owner_sub": owner.subject, "team": team}
    tasks = [new_task(0, number).model_copy(update=ours | {"key": f"task-{number}"}) for number in range(size)]
    for task, playbook in zip(tasks[::2], itertools.cycle(playbooks)):
        task.playbook = PlaybookRef(id=playbook)
    await database.autonomous_tasks.insert_many({"_id": task.id, "synced": True} | task_fields(task) for task in tasks)

    runs = [run for task in tasks for run in finished_runs(task, RUNS_A_TASK, 300)]
    await database.autonomous_runs.insert_many(runs)
    entries = (AuditEntry(action="run_task", actor=owner.email, via="api", task_id=run["task_id"]) for run in runs)
    await database.autonomous_audit.insert_many(
        {"_id": entry.id, "owners": [owner.email]} | entry.model_dump(exclude={"id"}) for entry in entries
    )

    today = datetime.combine(now().date(), time.min, UTC)
    spent = vars(Usage(calls=20, input_tokens=80_000, output_tokens=4000, known_cost=0.3))
    await database.autonomous_usage.insert_many(
        {"task_id": task.id, "task_name": task.name, "owner_id": owner.email, "agent": "note-taker"}
        | {"day": today - timedelta(days=age), **spent}
        for age in reversed(range(DAYS_OF_USAGE))
        for task in tasks
    )
    return tasks


async def add_revisions(database, task_id, count):
    """Copies of the task's first, up to that number."""
    first = await database.autonomous_task_revisions.find_one({"task_id": task_id})
    await database.autonomous_task_revisions.insert_many(
        first | {"_id": f"{task_id}/{number}", "number": number} for number in range(2, count + 1)
    )
    await database.autonomous_tasks.update_one({"_id": task_id}, {"$set": {"last_revision.number": count}})
