"""Two workers' view of the slots, at moments that whole processes pass too quickly to be caught in."""

import uuid
from collections import Counter
from contextlib import aclosing

import pytest

from app.definitions.tasks.models import Task
from app.execution.limits.fair_share import ConcurrencyLimits
from app.execution.limits.slots import MOST_CLASHES, Demand, LeaseClash, Slots, SlotTaken
from app.kit.concurrency.background import Background
from app.kit.settings import load_settings
from app.kit.storage.mongo import open_database
from app.runs.drafts import draft
from app.runs.storage.leases import LeaseStore
from tests.support.users import task_body
from tests.support.waiting import eventually

HELD = {"lane": "holder", "overall": 0, "workspace": "holder", "in_workspace": 0, "holds": ["slot 0"]}


@pytest.fixture
def settings(servers):
    return load_settings({"MONGODB_URI": servers.mongodb_uri, "MONGODB_DATABASE": f"test-{uuid.uuid4().hex[:8]}"})


def one_slot(database, background):
    return Slots(LeaseStore(database), Demand(database), ConcurrencyLimits(per_owner=1, overall=1), background)


async def still_wanted():
    return True


async def test_a_slot_that_is_granted_but_not_yet_leased_goes_to_no_other_worker(settings, gate):
    async with open_database(settings) as database, aclosing(Background()) as background:
        granted = []

        async def wait_for_slot(name):
            async def work(_):
                granted.append(name)
                await gate.wait()

            slots = one_slot(database, background)
            await slots.start()
            await slots.use(draft(Task(id=name, **task_body()), "manual"), work, still_wanted)

        async def demand_of(name, renewed_since=None):
            query = {"wants.lane": name} | ({"until": {"$gt": renewed_since["until"]}} if renewed_since else {})
            return await eventually(
                lambda: database.collection("autonomous_slot_demand").find_one(query), f"{name} to wait", seconds=20
            )

        await database.collection("autonomous_runs").insert_one({"_id": "holder", "lease": HELD})
        for name in ("earlier", "later"):
            background.start(wait_for_slot(name))
            demand = await demand_of(name)
        await database.collection("autonomous_runs").delete_one({"_id": "holder"})

        for _ in range(3):  # longer than a demand lasts unless it is renewed
            demand = await demand_of("later", renewed_since=demand)
        assert granted == ["earlier"]
        gate.set()
        await eventually(lambda: granted == ["earlier", "later"])


async def test_a_run_keeps_its_place_however_long_it_waits_and_leaves_when_it_is_cancelled(settings, monkeypatch):
    monkeypatch.setattr("app.execution.limits.slots.RECHECK_SECONDS", 0.01)
    async with open_database(settings) as database, aclosing(Background()) as background:
        await database.collection("autonomous_runs").insert_one({"_id": "holder", "lease": HELD})
        slots = one_slot(database, background)
        await slots.start()
        looks, served = Counter(), []

        async def wait_for_slot(name):
            async def wanted():
                looks[name] += 1
                return name != "cancelled"

            async def work(_):
                served.append((name, True))
                return True

            if not await slots.use(draft(Task(id=name, **task_body()), "manual"), work, wanted):
                served.append((name, False))

        for name in ("cancelled", "earlier", "later"):
            background.start(wait_for_slot(name))
            await eventually(lambda name=name: looks[name])
        await eventually(lambda: looks["earlier"] > 3)
        await database.collection("autonomous_runs").delete_one({"_id": "holder"})
        await eventually(lambda: len(served) == 3)
        assert served == [("cancelled", False), ("earlier", True), ("later", True)]


async def test_a_run_that_loses_its_slot_to_a_quicker_worker_keeps_its_place(settings):
    async with open_database(settings) as database, aclosing(Background()) as background:
        slots, served = one_slot(database, background), []
        await slots.start()
        earlier, later = (draft(Task(id=name, **task_body()), "manual") for name in ("earlier", "later"))

        async def serve_later(_):
            served.append("later")

        async def clash_once(_):
            served.append("earlier")
            if len(served) == 1:
                background.start(slots.use(later, serve_later))
                demand = database.collection("autonomous_slot_demand")
                await eventually(lambda: demand.find_one({"wants.lane": "later"}))
                raise LeaseClash

        await slots.use(earlier, clash_once)
        await eventually(lambda: len(served) == 3)
        assert served == ["earlier", "earlier", "later"]


@pytest.mark.parametrize(("loss", "expected"), [(SlotTaken, "done"), (LeaseClash, None)])
async def test_a_run_gives_up_only_if_it_may_not_be_the_slot_that_is_taken(settings, loss, expected):
    async with open_database(settings) as database, aclosing(Background()) as background:
        slots, losses = one_slot(database, background), [loss] * MOST_CLASHES
        await slots.start()

        async def work(_):
            if losses:
                raise losses.pop()
            return "done"

        assert await slots.use(draft(Task(id="unlucky", **task_body()), "manual"), work) == expected
        assert not losses
