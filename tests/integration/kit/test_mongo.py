"""The connection to MongoDB."""

from app.kit.settings import Settings
from app.kit.storage.mongo import open_database


async def test_a_standalone_server_is_asked_for_its_journal_and_not_for_a_majority(servers):
    """MongoDB 8 would acknowledge the latter before the write was on disk."""
    settings = Settings(mongodb_uri=servers.mongodb_uri, mongodb_database="test", chat_history_database="chat")
    async with open_database(settings) as database:
        for name in ("autonomous_runs", "autonomous_audit", "messages"):
            assert database.collection(name).write_concern.document == {"w": 1, "j": True}
