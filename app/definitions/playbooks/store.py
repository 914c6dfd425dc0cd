"""Playbooks and their versions in MongoDB. The latest version is derived, so publishing is one write."""

from collections.abc import Set
from typing import TypeVar

import structlog
from pydantic import ValidationError
from pymongo import IndexModel

from app.definitions import scopes
from app.definitions.playbooks.downgrade import downgraded
from app.definitions.playbooks.models import Dependent, LatestVersion, Playbook, PlaybookRef, Version
from app.definitions.playbooks.upgrade import upgraded
from app.kit.errors import Conflict, NotFound, Outdated
from app.kit.identity.access import Ownership, Scope
from app.kit.storage.mongo import ANY_CASE, Database, Document, aggregate, create_indexes, insert_new
from app.kit.validation import explain

log = structlog.get_logger()


Shape = TypeVar("Shape", Playbook, Version)


class UnreadablePlaybook(Conflict):
    pass


def _read(shape: type[Shape], document: Document) -> Shape:
    try:
        return shape.model_validate(upgraded(document))
    except ValidationError as error:
        problem = explain(error.errors(), shape=shape)
        raise UnreadablePlaybook(f"The stored playbook {document['_id']} cannot be read: {problem}") from None


def _fields(playbook: Playbook) -> Document:
    """Release 0.1.0 could not list an owner's playbooks if it met an unfinished draft."""
    fields = playbook.model_dump(exclude=None if playbook.request_id else {"request_id"})
    fields["team_digest"] = scopes.team_digest(playbook.team)
    return fields | downgraded("draft", playbook.draft, withheld=bool(playbook.draft.find_problems()))


def _outdated() -> Outdated:
    return Outdated("The playbook is being edited by someone else. Try again.")


class PlaybookStore:
    def __init__(self, database: Database) -> None:
        self._playbooks = database.collection("autonomous_playbooks")
        self._versions = database.collection("autonomous_playbook_versions")

    async def prepare(self) -> None:
        await create_indexes(self._playbooks, *scopes.INDEXES, IndexModel("request_id", unique=True, sparse=True))
        await create_indexes(self._versions, IndexModel([("playbook_id", 1), ("version", -1)]))

    async def find(self, playbook_id: str) -> Playbook | None:
        document = await self._playbooks.find_one({"_id": playbook_id})
        return _read(Playbook, document) if document else None

    async def created_by(self, request_id: str) -> Playbook | None:
        document = await self._playbooks.find_one({"request_id": request_id})
        return _read(Playbook, document) if document else None

    async def get(self, playbook_id: str) -> Playbook:
        if playbook := await self.find(playbook_id):
            return playbook
        raise NotFound("There is no such playbook.")

    async def ownerships(self, playbook_ids: list[str]) -> dict[str, Ownership]:
        """Of unreadable playbooks too."""
        found = self._playbooks.find({"_id": {"$in": playbook_ids}}, ["owner_id", "team"], sort=[("_id", 1)])
        return {each["_id"]: Ownership(each.get("owner_id"), each.get("team")) async for each in found}

    async def ids(self, scope: Scope) -> list[str]:
        return [each["_id"] async for each in self._playbooks.find(scopes.within(scope), ["_id"], collation=ANY_CASE)]

    async def keyed(self, key: str, scope: Scope) -> list[Playbook]:
        return await self.with_any_key({key}, scope)

    async def with_any_key(self, keys: Set[str], scope: Scope) -> list[Playbook]:
        found = [_read(Playbook, each) async for each in self._playbooks.find(scopes.keyed(keys, scope))]
        return [playbook for playbook in found if keys & {playbook.key, playbook.id}]

    async def search(self, scope: Scope | None, after: str, limit: int) -> list[Playbook]:
        """An unreadable playbook is left out, so that it affects no other."""
        query = {"_id": {"$gt": after}} | (scopes.within(scope) if scope else {})
        playbooks: list[Playbook] = []
        async for document in self._playbooks.find(query, collation=ANY_CASE, sort=[("_id", 1)], batch_size=limit):
            try:
                playbooks.append(_read(Playbook, document))
            except UnreadablePlaybook:
                log.warning("playbook_unreadable", playbook_id=document["_id"])
                continue
            if len(playbooks) == limit:
                break
        return playbooks

    async def insert(self, playbook: Playbook) -> bool:
        """False when the id is taken, or its request has created a playbook already."""
        return not await insert_new(self._playbooks, [{"_id": playbook.id} | _fields(playbook)])

    async def replace(self, playbook: Playbook) -> None:
        """Raises `Outdated` if another edit got there first."""
        update = {"$set": _fields(playbook), "$unset": {"unfinished_draft": ""}}
        unchanged = {"_id": playbook.id, "updated_at": playbook.edit_of, "deleting": None}
        if not (await self._playbooks.update_one(unchanged, update)).matched_count:
            if await self._playbooks.find_one({"_id": playbook.id, "deleting": True}, ["_id"]):
                raise Conflict("The playbook is being deleted. If it stays, delete it again.")
            raise _outdated()

    async def delete(self, playbook: Playbook) -> None:
        """Raises `Outdated` if it has been edited since it was read. `deleting` blocks later edits."""
        unchanged = {"_id": playbook.id, "updated_at": playbook.updated_at}
        if not (await self._playbooks.update_one(unchanged, {"$set": {"deleting": True}})).matched_count:
            raise _outdated()
        # Versions first: after a crash between the two, a draft is left, which its owner can see and delete again.
        await self._versions.delete_many({"playbook_id": playbook.id})
        await self._playbooks.delete_one({"_id": playbook.id})

    async def version(self, ref: PlaybookRef) -> Version | None:
        query = {"playbook_id": ref.id} | ({"version": ref.version} if ref.version else {})
        document = await self._versions.find_one(query, sort=[("version", -1)])
        return _read(Version, document) if document else None

    async def last_accepted(self, playbook_id: str, task: Dependent) -> Version | None:
        """The newest for which `Version.accepted_by` holds."""
        accepted: list[Document] = [{"published_by": task.owner_id}]
        accepted += [{"published_at": {"$lte": task.accepted_at}}] if task.accepted_at else []
        accepted += [] if task.team else [{"team": None}]
        document = await self._versions.find_one({"playbook_id": playbook_id, "$or": accepted}, sort=[("version", -1)])
        return _read(Version, document) if document else None

    async def versions(self, playbook_id: str, before: int | None, limit: int) -> list[Version]:
        query = {"playbook_id": playbook_id} | ({"version": {"$lt": before}} if before else {})
        found = self._versions.find(query, sort=[("version", -1)], limit=limit)
        return [_read(Version, document) async for document in found]

    async def latest_numbers(self, playbook_ids: list[str]) -> dict[str, int]:
        latest = {"_id": "$playbook_id", "version": {"$max": "$version"}}
        rows = await aggregate(self._versions, [{"$match": {"playbook_id": {"$in": playbook_ids}}}, {"$group": latest}])
        return {row["_id"]: row["version"] for row in rows}

    async def latest(self, playbook_ids: list[str]) -> dict[str, LatestVersion]:
        found = await self._latest_documents(playbook_ids)
        return {document["playbook_id"]: LatestVersion.model_validate(upgraded(document)) for document in found}

    async def latest_versions(self, playbook_ids: list[str]) -> dict[str, Version]:
        """Unlike `latest`, this refuses a version that this release cannot run."""
        return {each["playbook_id"]: _read(Version, each) for each in await self._latest_documents(playbook_ids)}

    async def _latest_documents(self, playbook_ids: list[str]) -> list[Document]:
        ids = [f"{its_id}@{number}" for its_id, number in (await self.latest_numbers(playbook_ids)).items()]
        return await self._versions.find({"_id": {"$in": ids}}).to_list(None)

    async def add_version(self, version: Version) -> bool:
        """False when the number is taken."""
        document = {"_id": f"{version.playbook_id}@{version.version}"} | version.model_dump()
        # An earlier release would run a teammate's version before the task's owner had agreed to it.
        document |= downgraded("definition", version.definition, withheld=version.team is not None)
        return not await insert_new(self._versions, [document])

    async def drafts_falling_back_on(self, playbook_id: str) -> list[str]:
        return await self._playbooks.distinct("_id", {"draft.fallback.id": playbook_id})

    async def versions_falling_back_on(self, playbook_id: str) -> set[tuple[str, int]]:
        found = self._versions.find({"definition.fallback.id": playbook_id}, ["playbook_id", "version"])
        return {(each["playbook_id"], each["version"]) async for each in found}
