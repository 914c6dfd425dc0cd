"""The journal of a standalone server. Holding it takes a real `mongod`, so only `make chaos` collects this file."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest
from pymongo import AsyncMongoClient

from app.dev.servers import mongodb_process
from app.kit.ports import LOOPBACK, free_port
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database, unjournaled
from app.runs.admission.claims import ClaimStore
from app.senders.delivery import Claim
from tests.support.waiting import WAIT_SECONDS, eventually

FAIL_POINT = "pauseJournalFlusherBeforeFlush"


@pytest.fixture
async def uri(tmp_path):
    assert shutil.which("mongod"), "A fail point needs MongoDB's own server. Put `mongod` on PATH."
    server = await mongodb_process(tmp_path, port=free_port())
    server.command = [*server.command, "--setParameter", "enableTestCommands=1"]
    await server.start()
    yield f"mongodb://{LOOPBACK}:{server.port}"
    await server.kill()


@asynccontextmanager
async def journal_held(uri):
    async with AsyncMongoClient(uri) as client:
        command = client.admin.command
        entered = (await command("configureFailPoint", FAIL_POINT, mode="alwaysOn"))["count"]
        await command("waitForFailPoint", FAIL_POINT, timesEntered=entered + 1, maxTimeMS=WAIT_SECONDS * 1000)
        yield
        await command("configureFailPoint", FAIL_POINT, mode="off")


async def insert_run(database):
    await database.collection("autonomous_runs").insert_one({"_id": "held"})


async def claim_key(database):
    await ClaimStore(database, ttl_days=1).claim([(Claim("held", "task", {}), "run")])


@pytest.mark.parametrize(("name", "write"), [("autonomous_runs", insert_run), ("trigger_instances", claim_key)])
async def test_a_write_is_not_acknowledged_before_it_is_in_the_journal(uri, name, write):
    settings = Settings(mongodb_uri=uri, mongodb_database="test", mongodb_connect_max_attempts=20)
    async with open_database(settings) as database:
        rows = database.collection(name)
        await rows.insert_one({"_id": "earlier"})
        async with journal_held(uri):
            writing = asyncio.ensure_future(write(database))
            await eventually(lambda: rows.find_one({"_id": "held"}), "the write to be made")
            await unjournaled(rows).insert_one({"_id": "later"})  # only the wait for the journal lets it overtake
            assert not writing.done()
        await writing
