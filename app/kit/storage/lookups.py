"""Reading documents by id, many in one query when many are asked for at once."""

from app.kit.concurrency.batching import Batcher
from app.kit.storage.mongo import Collection, Document

LONGEST_ID = 1000  # ids come from URLs, and a stranger's must not make the query too large for everyone


class Lookups:
    """Each answer is read after it was asked for. Callers who ask for the same id share the document."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._batches = Batcher(self._find_all)

    async def find(self, document_id: str) -> Document | None:
        return await self._batches.submit(document_id) if len(document_id) <= LONGEST_ID else None

    async def _find_all(self, ids: list[str]) -> list[Document | None]:
        # MongoDB has a short cut, with no planning, for plain equality on `_id`.
        wanted = ids[0] if len(ids) == 1 else {"$in": ids}
        found = await self._collection.find({"_id": wanted}, batch_size=len(ids) + 1).to_list(None)
        by_id = {document["_id"]: document for document in found}
        return [by_id.get(each) for each in ids]
