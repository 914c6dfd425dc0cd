"""The ledger of spending."""

import asyncio
import uuid

from app.agents.usage import Usage
from app.kit.clock import now
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database
from app.runs.ledger import Ledger, Spender, UsageQuery
from tests.support.clock import MIDNIGHT, clear_of


async def test_workers_add_up_in_a_row_each_however_many_calls_they_make(servers):
    await clear_of(MIDNIGHT)
    settings = Settings(mongodb_uri=servers.mongodb_uri, mongodb_database=f"test-{uuid.uuid4().hex[:8]}")
    async with open_database(settings) as database:
        ledgers, spender, today = [Ledger(database), Ledger(database)], Spender("t", "Task", None, "a"), now().date()
        await ledgers[0].prepare()
        call = Usage(calls=1, input_tokens=3_000_000, known_cost=0.001)
        await asyncio.gather(*(ledger.record(spender, call) for ledger in ledgers for _ in range(1000)))

        query = UsageQuery(today, today, "t")
        each_worker = Usage(calls=1000, input_tokens=3_000_000_000, known_cost=1)
        assert await ledgers[0].rows(query) == [(today, each_worker)] * 2
        [found] = await ledgers[0].subtotals(query, ["agent"])
        assert found.usage == Usage(calls=2000, input_tokens=6_000_000_000, known_cost=2)
        assert await database.collection("autonomous_usage").count_documents({}) == 2
