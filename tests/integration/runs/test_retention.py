"""What goes with age, and what must not."""

from datetime import timedelta

import pytest

from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.settings import load_settings
from app.kit.storage.mongo import open_database
from app.runs.storage.items import ItemStore
from app.runs.storage.retention import Retention
from tests.support.agent import breaks, fails, says
from tests.support.clock import MIDNIGHT, clear_of
from tests.support.deployment import deploy
from tests.support.users import GITHUB, MANUAL
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def service(servers, tmp_path_factory):
    settings = {"RUN_RETENTION_DAYS": "60", "RECONCILE_INTERVAL_SECONDS": "1"}
    async with deploy(servers, tmp_path_factory.mktemp("retention"), **settings) as deployment:
        yield deployment


async def sweep_after(service, task, days):
    runs = service.database.autonomous_runs
    # Each has a time of its own, so that they keep their order.
    for index, run in enumerate(await runs.find({"task_id": task.id}, sort=[("started_at", -1)]).to_list(None)):
        times = [name for name in ("queued_at", "started_at", "finished_at") if run.get(name)]
        then = now() - timedelta(days=days, minutes=index)
        await runs.update_one({"_id": run["_id"]}, {"$set": dict.fromkeys(times, then)})
    marks = service.database.autonomous_housekeeping
    for _ in range(2):  # a sweep may have been under way
        await marks.delete_one({"_id": "retention"})
        await eventually(lambda: marks.find_one({"_id": "retention"}), "a sweep")


async def test_payloads_and_runs_expire_but_not_while_they_wait(service, owner):
    task = await owner.create(GITHUB, fails("no"), breaks())
    failed, in_review = await task.accept({"n": 1}), await task.accept({"n": 2})
    await owner.run_in(in_review, "needs_review")
    await owner.post(f"/runs/{in_review}/resume")
    await owner.run_in(in_review, "needs_review")
    assert await service.database.autonomous_calls.count_documents({"task_id": task.id}) == 1
    await owner.post(f"{task.path}/pause")
    queued = await task.accept({"n": 3})
    with_payload = {"task_id": task.id, "context": {"$ne": None}}

    await sweep_after(service, task, days=31)
    assert set(await service.database.autonomous_runs.distinct("_id", with_payload)) == {in_review, queued}
    assert (await owner.get(f"/runs/{failed}"))["payload_expired"]
    refusal = await owner.request("POST", f"/runs/{failed}/resume")
    assert (refusal.status_code, "payload has expired" in refusal.text) == (409, True)

    await sweep_after(service, task, days=61)
    assert [run["run_id"] for run in await task.runs()] == [queued]
    assert await service.database.autonomous_runs.count_documents(with_payload) == 1
    assert await service.database.autonomous_calls.count_documents({"task_id": task.id}) == 0


async def test_a_run_whose_deletion_was_cut_short_cannot_be_resumed(service, owner, monkeypatch):
    async def crash(*_):
        raise ConnectionError

    task = await owner.create(MANUAL, fails("no"))
    run_id, runs = (await task.run())["run_id"], service.database.autonomous_runs
    await eventually(lambda: runs.find_one({"_id": run_id, "in_line": False}), "its hooks")
    then = now() - timedelta(days=59)  # too young for the service's own sweep
    await runs.update_one({"_id": run_id}, {"$set": {"started_at": then, "finished_at": then}})
    monkeypatch.setattr(ItemStore, "delete_runs", crash)
    async with open_database(load_settings(service.env)) as database:
        with pytest.raises(ConnectionError):
            await Retention(database, TaskStore(database), 30, 58)._delete_runs(now() - timedelta(days=58))
    refusal = await owner.request("POST", f"/runs/{run_id}/resume")
    assert (refusal.status_code, "RUN_RETENTION_DAYS" in refusal.text) == (409, True)


async def test_deleting_runs_repeats_no_occurrence_and_reports_none_missed(service, owner):
    await clear_of(MIDNIGHT)
    task = await owner.create({"type": "cron", "schedule": "0 0 1 1 *"})
    long_ago = {"scheduled_since": now() - timedelta(days=1200), "synced": False}
    await task.update_stored({"$set": long_ago})
    await task.called()
    [fired] = [run["run_id"] for run in await task.runs() if run["reason"] != "missed"]
    await owner.finished(fired)

    await sweep_after(service, task, days=61)
    await task.edit(description="Looks for what is due.")
    assert [run["run_id"] for run in await task.runs()] == [fired]
    assert len(task.calls) == 1
    span = {"start": (now() - timedelta(days=800)).isoformat(), "end": now().isoformat()}
    assert (await owner.request("POST", f"{task.path}/backfill", span)).status_code == 400


async def test_a_task_that_remembers_keeps_its_last_success(service, owner):
    task = await owner.create(MANUAL, says("Older."), says("Newer."), fails("no"), says("Next."), remember=True)
    _, newer, _ = [await task.run() for _ in range(3)]
    await sweep_after(service, task, days=61)
    assert [run["run_id"] for run in await task.runs()] == [newer["run_id"]]
    assert (await task.run())["previous"]["result"] == "Newer."
