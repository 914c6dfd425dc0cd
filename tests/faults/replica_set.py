"""Elections in a replica set of three. They take a real `mongod`, so only `make chaos` collects this file."""

import asyncio
import itertools
import shutil
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import pytest
from pymongo import AsyncMongoClient
from pymongo.errors import PyMongoError

from app.dev.servers import mongodb_process
from app.kit.ports import LOOPBACK, free_port
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database
from tests.support.deployment import throwaway_servers
from tests.support.users import GITHUB, context_of
from tests.support.waiting import eventually

NAME = "chaos"


@dataclass
class ReplicaSet:
    members: list

    @property
    def uri(self):
        return f"mongodb://{','.join(f'{LOOPBACK}:{each.port}' for each in self.members)}/?replicaSet={NAME}"

    async def command(self, member, *command, **options):
        async with AsyncMongoClient(LOOPBACK, member.port, directConnection=True) as client:
            return await client.admin.command(*command, **options)

    async def primary(self):
        """Once every member that runs is ready to take over."""

        async def settled():
            with suppress(PyMongoError):
                roles = [(each, await self.command(each, "hello")) for each in self.members if each.running]
                if all(role["isWritablePrimary"] or role["secondary"] for _, role in roles):
                    return next((each for each, role in roles if role["isWritablePrimary"]), None)
            return None

        return await eventually(settled, "a primary")


@pytest.fixture(scope="module")
async def replica_set(tmp_path_factory):
    assert shutil.which("mongod"), "An election needs MongoDB's own server. Put `mongod` on PATH."
    members = [await mongodb_process(tmp_path_factory.mktemp("member"), port=free_port()) for _ in range(3)]
    async with AsyncExitStack() as running:
        for member in members:
            member.command = [*member.command, "--replSet", NAME, "--oplogSize", "50"]
            running.push_async_callback(member.kill)
        await asyncio.gather(*(member.start() for member in members))
        hosts = [{"_id": number, "host": f"{LOOPBACK}:{each.port}"} for number, each in enumerate(members)]
        started = ReplicaSet(members)
        await started.command(members[0], "replSetInitiate", {"_id": NAME, "members": hosts})
        await started.primary()
        yield started


@pytest.fixture(scope="module")
async def servers(replica_set, tmp_path_factory):
    folder, environ = tmp_path_factory.mktemp("temporal"), {"MONGODB_URI": replica_set.uri}
    async with throwaway_servers(folder, environ=environ) as running:
        yield running


@pytest.mark.timeout(900)
async def test_elections_lose_no_delivery_and_repeat_none(replica_set, launch):
    service = await launch(LEASE_SECONDS="12", RECONCILE_INTERVAL_SECONDS="10", WEBHOOK_MAX_PENDING_PER_TASK="400")
    owner = service.user()
    task = await owner.create(GITHUB)
    sent = []

    async def send_like_github():
        """Once each, whatever became of the one before."""
        for number in itertools.count():
            sent.append(asyncio.create_task(task.deliver({"n": number}, delivery=f"d-{number}")))
            await asyncio.sleep(0.5)

    async def accepted_again():
        since = len(sent)
        await eventually(lambda: any(each.done() and each.result().status_code == 202 for each in sent[since:]))

    sender = asyncio.create_task(send_like_github())
    try:
        await accepted_again()
        await replica_set.command(await replica_set.primary(), "replSetStepDown", 20, secondaryCatchUpPeriodSecs=15)
        await accepted_again()
        await (await replica_set.primary()).kill()
        await accepted_again()
    finally:
        sender.cancel()

    assert {reply.status_code for reply in await asyncio.gather(*sent)} <= {202, 503}
    await eventually(lambda: len(task.calls) >= len(sent), "every delivery to run", seconds=600)
    again = [await task.deliver({"n": number}, delivery=f"d-{number}") for number in range(len(sent))]
    assert {reply.json()["status"] for reply in again} == {"deduped"}
    assert [context_of(call)["data"]["n"] for call in task.calls] == list(range(len(sent)))
    assert {(await owner.finished(reply.json()["run_id"]))["state"] for reply in again} == {"success"}


async def test_a_replica_set_is_asked_for_a_majority(replica_set):
    async with open_database(Settings(mongodb_uri=replica_set.uri, mongodb_database="test")) as database:
        assert database.collection("autonomous_runs").write_concern.document == {"w": "majority", "j": True}
