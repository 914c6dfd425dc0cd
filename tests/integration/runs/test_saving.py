"""Changes that are saved at once share a statement, and each must end as it would have alone."""

import asyncio
import uuid
from itertools import compress
from types import SimpleNamespace

import pytest
from pymongo.errors import DuplicateKeyError

from app.control.audit import AuditTrail
from app.control.runs import RunControl
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.execution.loading import Loader
from app.kit.clock import now
from app.kit.identity.caller import Caller
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database
from app.runs.drafts import draft
from app.runs.machine import calls, commands, lifecycle
from app.runs.machine._change import change
from app.runs.models import Lease, Reason, State
from app.runs.storage.store import RunStore
from tests.support.intercepting import InterceptingRelay
from tests.support.users import task_body
from workflows.messages import Dispatch, Signal

NOW = now().replace(microsecond=0)
EXPRESSIONS = ["$version", "$$ROOT", {"$add": [1, 2]}, {"a.b": None, "$ref": "x"}, [], {}]


@pytest.fixture(scope="module")
def database_name():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
async def store(servers, database_name):
    async with open_database(Settings(mongodb_uri=servers.mongodb_uri, mongodb_database=database_name)) as database:
        await (store := RunStore(database)).prepare()
        yield store


def new_task():
    return Task(id=uuid.uuid4().hex, **task_body())


async def queued(store, count, task=None):
    runs = [draft(task or new_task(), "manual", queued_at=NOW, started_at=NOW) for _ in range(count)]
    await store.insert(runs)
    return runs


def begun(run, slot=None):
    number = slot or uuid.uuid4().int % 2**40
    slot = {"partition": run.task_id, "overall": number, "workspace": "", "in_workspace": number}
    return calls.begin(run, Lease(**slot, token="token", expires_at=NOW), "owner@example.com", None, NOW)


def failed(run, error="It failed."):
    return lifecycle.finish(run, State.FAILED, Reason.AGENT_ERROR, error, NOW)


async def save_together(store, befores, afters):
    return await asyncio.gather(*map(store.save, befores, afters), return_exceptions=True)


async def stored(store, runs):
    return [await store.get(run.run_id) for run in runs]


async def test_each_run_gets_its_own_change_and_no_value_is_read_as_an_expression(store):
    runs = await queued(store, len(EXPRESSIONS))
    running = [change(begun(run), inputs={"given": each}) for run, each in zip(runs, EXPRESSIONS, strict=True)]
    assert await save_together(store, runs, running) == [True] * len(runs)
    assert await stored(store, runs) == running

    others = await queued(store, 2)
    afters = [*(failed(run, f"$error {run.run_id}") for run in running), *map(begun, others)]
    assert await save_together(store, running + others, afters) == [True] * len(afters)
    assert await stored(store, afters) == afters


async def test_a_stale_change_and_a_slot_that_is_taken_fail_alone(store):
    runs = holder, stale, clashing, *_ = await queued(store, 6)
    cancelled = commands.cancel(stale, "someone", NOW)
    assert await save_together(store, [holder, stale], [begun(holder, slot=1), cancelled]) == [True, True]

    afters = [begun(stale), begun(clashing, slot=1), *map(begun, runs[3:])]
    missed, refused, *rest = await save_together(store, runs[1:], afters)
    assert (missed, type(refused), rest) == (False, DuplicateKeyError, [True] * 3)
    assert await stored(store, runs[1:]) == [cancelled, clashing, *afters[2:]]


async def test_of_two_changes_to_one_run_only_one_is_stored_and_a_repeat_is_harmless(store):
    run, *others = await queued(store, 3)
    afters = [commands.cancel(run, "someone", NOW), begun(run), *map(begun, others)]
    saved = await save_together(store, [run, run, *others], afters)
    assert saved in ([True, False, True, True], [False, True, True, True])  # those with a lease are written apart
    winners = list(compress(afters, saved))
    assert await stored(store, [run, *others]) == winners

    assert await save_together(store, [run, run, *others], afters) == saved
    assert await stored(store, [run, *others]) == winners


async def test_a_stale_change_is_not_stored_when_retention_has_given_two_runs_one_version(store):
    runs = await queued(store, 2)
    stale, other = [lifecycle.finish(run, State.NEEDS_REVIEW, Reason.OUTCOME_UNKNOWN, "", NOW) for run in runs]
    await save_together(store, runs, [stale, other])
    expired = [run.model_copy(update={"version": "shared"}) for run in (stale, other)]
    await save_together(store, [stale, other], expired)

    befores = [stale, expired[1]]
    assert await save_together(store, befores, [commands.cancel(run, "someone", NOW) for run in befores]) == [
        False,
        True,
    ]


async def test_a_resumption_is_made_once_although_the_run_fails_again_at_once(servers, database_name, store):
    """Were it saved with a change that misses, the versions would be read back, and a worker can be quicker."""
    task, admin = new_task(), Caller("admin@example.com", "admin", is_admin=True)
    [run], deleted = await queued(store, 1, task), failed(draft(task, "manual"))
    await store.save(run, failed(run))
    signals, failures = [], []

    class AmongOthers(RunStore):
        async def save(self, before, after, **options):
            missing = super().save(deleted, commands.resume(deleted, task, "someone", NOW))
            saved, _ = await asyncio.gather(super().save(before, after, **options), missing)
            await work()
            return saved

    async def work():
        if (waiting := await store.get(run.run_id)).state is State.QUEUED:
            failures.append(await store.save(waiting, failed(waiting)))

    async with (
        InterceptingRelay(servers.mongodb_uri).serving() as relay,
        open_database(Settings(mongodb_uri=f"mongodb://{relay.address}", mongodb_database=database_name)) as database,
    ):
        tasks, audit = TaskStore(database), AuditTrail(database, retention_days=1)
        await tasks.insert(task)
        signaller = SimpleNamespace(signal=lambda *signal: signals.append(signal))
        control = RunControl(tasks, AmongOthers(database), None, signaller, None, (), None, audit)
        relay.before(("projection", "version", run.run_id), work)
        await control.resume(run.run_id, admin)

        assert (failures, signals) == ([True], [(task.id, Signal.RUN_RESUMED, run.run_id)])
        [entry] = await audit.page(None, {}, {"run_id": run.run_id}, None, 10)
        assert (entry.action, entry.confirmed) == ("resume_run", True)


async def test_runs_that_are_dispatched_together_on_a_signal_are_loaded_only_if_first(store):
    class AnyTask:
        async def find(self, task_id):
            return task_id

    queues = [await queued(store, 2, new_task()) for _ in range(3)]
    asked = [queues[0][0], queues[1][1], queues[2][0], draft(new_task(), "manual")]
    loader = Loader(AnyTask(), store, ())
    loaded = await asyncio.gather(
        *(loader.load(Dispatch(run.task_id, run.run_id, "", check_order=True)) for run in asked)
    )
    assert loaded == [(asked[0], asked[0].task_id), None, (asked[2], asked[2].task_id), None]
