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


async def test_a_write_is_not_acknowledged_before_it_is_in_the_journal(uri):
    settings = Settings(mongodb_uri=uri, mongodb_database="test", mongodb_connect_max_attempts=20)
    async with open_database(settings) as database:
        runs = database.collection("autonomous_runs")
        await runs.insert_one({"_id": "earlier"})
        async with journal_held(uri):
            writing = asyncio.ensure_future(runs.insert_one({"_id": "held"}))
            await eventually(lambda: runs.find_one({"_id": "held"}), "the write to be made")
            await unjournaled(runs).insert_one({"_id": "later"})  # only the wait for the journal lets it overtake
            assert not writing.done()
        assert (await writing).inserted_id == "held"
