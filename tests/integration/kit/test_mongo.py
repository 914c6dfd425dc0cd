"""The connection to MongoDB."""

import pytest

from app.kit.errors import CannotStart
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database


async def test_a_standalone_server_is_asked_for_its_journal_and_not_for_a_majority(servers):
    """MongoDB 8 would acknowledge the latter before the write was on disk."""
    settings = Settings(mongodb_uri=servers.mongodb_uri, mongodb_database="test", chat_history_database="chat")
    async with open_database(settings) as database:
        for name in ("autonomous_runs", "autonomous_audit", "messages"):
            assert database.collection(name).write_concern.document == {"w": 1, "j": True}


@pytest.mark.parametrize("name", ["mongodb_database", "mongodb_collection"])
async def test_a_name_that_mongodb_does_not_allow_stops_the_start_and_is_not_taken_for_an_outage(servers, name):
    settings = Settings(**{"mongodb_uri": servers.mongodb_uri, "mongodb_database": "test", name: "a$b"})
    with pytest.raises(CannotStart, match="MONGODB_DATABASE or a collection's name"):
        async with open_database(settings):
            pass
