"""The MongoDB connection, and the calls that every store needs.

Only this module knows Motor. The collections are typed as PyMongo's async ones, so the type checker holds the rest of
the code to the calls that both have.
"""

import asyncio
import copy
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar, cast

import bson
import pymongo
import structlog
from bson.codec_options import TypeDecoder, TypeRegistry
from bson.raw_bson import RawBSONDocument
from motor.motor_asyncio import AsyncIOMotorClient
from pymongo import IndexModel, WriteConcern
from pymongo.asynchronous.collection import AsyncCollection
from pymongo.collation import Collation
from pymongo.errors import (
    BulkWriteError,
    ConfigurationError,
    ConnectionFailure,
    DuplicateKeyError,
    InvalidName,
    NetworkTimeout,
    NotPrimaryError,
    OperationFailure,
    PyMongoError,
    WriteConcernError,
    WriteError,
)

from app.kit.concurrency.batching import Batcher
from app.kit.errors import CannotStart
from app.kit.settings import Settings

T = TypeVar("T")
Document = dict[str, Any]
Collection = AsyncCollection[Document]
log = structlog.get_logger()

ANY_CASE = Collation("en", strength=2)
OUTAGE = (ConnectionFailure, WriteConcernError)  # the write may or may not have happened
DUPLICATE_KEY = 11000
STEPPING_DOWN = (91, 189, 10107, 11600, 11602)  # for a shutdown or a failover
INDEX_NOT_FOUND = 27
INDEX_CONFLICTS = (85, 86)  # in its options, or in its name
INDEX_BUILD_ABORTED = 276
INDEX_TRIES = 10
LONGEST_ID = 1000  # ids come from URLs, and a stranger's must not make the query too large for everyone


class _ReferencesAsData(TypeDecoder):
    """The driver takes any object with `$ref` and `$id`, such as a JSON Schema, for a reference to a document."""

    bson_type = bson.DBRef

    def transform_bson(self, value: bson.DBRef) -> Document:
        return dict(value.as_doc())


class Database:
    def __init__(
        self, client: "pymongo.AsyncMongoClient[Document]", settings: Settings, *, standalone: bool = False
    ) -> None:
        # What we acknowledge must survive a crash or a failover, whatever the URI asks for. Asked for a majority,
        # MongoDB 8 leaves the wait for its journal to replication, so a standalone server would not wait at all.
        durable = WriteConcern(w=1 if standalone else "majority", j=True)
        self._database = client.get_database(settings.mongodb_database, write_concern=durable)
        chat = client.get_database(settings.chat_history_database or settings.mongodb_database, write_concern=durable)
        self._configured = {
            "autonomous_tasks": self._database[settings.mongodb_tasks_collection],
            "autonomous_runs": self._database[settings.mongodb_collection],
            "trigger_instances": self._database[settings.mongodb_trigger_instances_collection],
            "webex_thread_map": self._database[settings.mongodb_webex_thread_map_collection],
            "conversations": chat[settings.chat_history_conversations_collection],
            "messages": chat[settings.chat_history_messages_collection],
        }

    def collection(self, name: str) -> Collection:
        """By its default name. Only the module that owns a collection may ask for it, which a test checks."""
        return self._configured.get(name, self._database[name])

    def substituting(self, name: str, other: str) -> "Database":
        """The same database, but for a store that is to work on `other` where it asks for the collection `name`."""
        database = copy.copy(self)
        database._configured = self._configured | {name: self._database[other]}
        return database

    async def ping(self) -> None:
        await self._database.command("ping")


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    try:
        client: Any = AsyncIOMotorClient(
            settings.mongodb_uri.get_secret_value(),
            appname="autonomous-agents",
            tz_aware=True,
            type_registry=TypeRegistry([_ReferencesAsData()]),
            readPreference="primary",
            serverSelectionTimeoutMS=2000,
            connectTimeoutMS=2000,
            socketTimeoutMS=10_000,
            maxIdleTimeMS=60_000,  # a server or a load balancer may drop an idle connection, and fail its next write
        )
    except (ConfigurationError, ValueError):
        raise CannotStart("MONGODB_URI: not a usable mongodb:// or mongodb+srv:// address") from None
    try:
        yield await _reach(client, settings)
    finally:
        client.close()


async def _reach(client: Any, settings: Settings) -> Database:
    for attempt in range(settings.mongodb_connect_max_attempts):
        await asyncio.sleep(settings.mongodb_connect_retry_delay_seconds if attempt else 0)
        try:
            tasks = client[settings.mongodb_database][settings.mongodb_tasks_collection]
            await tasks.find_one({}, ["_id"])  # a ping needs no credentials
            server = await client.admin.command("hello")
            return Database(client, settings, standalone="setName" not in server and server.get("msg") != "isdbgrid")
        except InvalidName as error:
            raise CannotStart(f"MONGODB_DATABASE or a collection's name: {error}") from None
        except OperationFailure as error:
            raise CannotStart(f"MONGODB_URI: MongoDB refused us (code {error.code}); check the credentials") from None
        except PyMongoError:
            continue
    raise CannotStart(f"MONGODB_URI: MongoDB did not answer in {settings.mongodb_connect_max_attempts} attempts")


class Lookups:
    """Reads by id, many in one query. Each is read after it was asked for; callers of one id share the document."""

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


def in_any_case(text: str) -> Document:
    """Matches the text without the collation `ANY_CASE`, for a query that needs an index which lacks it."""
    return {"$regex": f"^{re.escape(text)}$", "$options": "i"}


def unjournaled(collection: Collection) -> Collection:
    """For writes that are safe to lose, or that a later journaled write carries to disk."""
    return collection.with_options(write_concern=WriteConcern(w=1, j=False))


def replicated(collection: Collection) -> Collection:
    """For writes that a later journaled write carries to disk, and that an election between the two must not undo."""
    return collection.with_options(write_concern=WriteConcern(w="majority", j=False))


async def aggregate(collection: Collection, pipeline: Sequence[Document]) -> list[Document]:
    """The one call whose form differs between the two drivers: Motor's is not awaited."""
    return cast(list[Document], await cast(Any, collection).aggregate(pipeline).to_list(None))


async def insert_new(collection: Collection, documents: Sequence[Document]) -> set[int]:
    """Inserts the documents whose `_id` is free, and returns the positions of the others."""
    try:
        if documents:
            await collection.insert_many(documents, ordered=False)
    except BulkWriteError as error:
        refusals = refusals_in(error)
        if other := next((each for each in refusals.values() if not isinstance(each, DuplicateKeyError)), None):
            raise other from None
        return set(refusals)
    return set()


def encoded(document: Document) -> RawBSONDocument:
    """For a write that joins a batch: what cannot be stored fails here, and alone."""
    return RawBSONDocument(bson.encode(document))


def refusals_in(error: BulkWriteError) -> dict[int, PyMongoError]:
    """By position, what each write would have raised, had it been sent alone. Raises what concerns them all."""
    if error.details["writeConcernErrors"]:
        raise WriteConcernError("The writes may not be on disk") from None
    return {each["index"]: _write_error(each["code"]) for each in error.details["writeErrors"]}


def _write_error(code: int) -> PyMongoError:
    if code in STEPPING_DOWN:
        return NotPrimaryError("The server is stepping down")
    return (DuplicateKeyError if code == DUPLICATE_KEY else WriteError)("The write was refused", code)


async def create_indexes(collection: Collection, *indexes: IndexModel) -> None:
    with pymongo.timeout(3600):  # the first start on a large database takes longer than a request may
        await collection.create_indexes(list(indexes))


async def expire(collection: Collection, field: str, seconds: int) -> None:
    """Has MongoDB remove documents `seconds` after the date in `field`, replacing any earlier period."""
    index = IndexModel(field, expireAfterSeconds=seconds)
    # Replicas start together, so another may drop the old index first, or drop the new one while it is being built.
    for _ in range(INDEX_TRIES):
        with _unless(INDEX_NOT_FOUND, INDEX_BUILD_ABORTED):
            with _unless(*INDEX_CONFLICTS):
                await create_indexes(collection, index)
                return
            await collection.drop_index([(field, 1)])  # collMod would need a role that readWrite lacks
    await create_indexes(collection, index)


@contextmanager
def _unless(*codes: int) -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if error.code not in codes:
            raise


async def promptly(operation: Awaitable[T]) -> T:
    """For callers who will not wait: Slack gives up after three seconds, and a hung server never says no."""
    try:
        async with asyncio.timeout(2.5):
            return await operation
    except TimeoutError:
        raise NetworkTimeout("MongoDB did not answer in time") from None


async def through_outages(operation: Callable[[], Awaitable[T]]) -> T:
    """Repeats an idempotent operation until MongoDB is back."""
    while True:
        try:
            return await operation()
        except OUTAGE as error:
            log.warning("waiting_for_mongodb", error=type(error).__name__)
            await asyncio.sleep(0.5)
