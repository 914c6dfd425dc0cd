"""Finding the tasks or playbooks of a scope."""

from collections.abc import Collection

from pymongo import IndexModel

from app.definitions.keys import derived_id
from app.kit.identity.access import Scope
from app.kit.ids import digest
from app.kit.storage.mongo import ANY_CASE, Document, in_any_case

INDEXES = (
    IndexModel([("owner_id", 1), ("_id", 1)], collation=ANY_CASE, name="owner_in_any_case"),
    IndexModel("team_digest", collation=ANY_CASE, sparse=True),
    IndexModel("key"),
)


def team_digest(team: str | None) -> str | None:
    """A query ignores case for the owner's sake, but `Ops` and `ops` are different groups."""
    return digest(team) if team else None


def within(scope: Scope) -> Document:
    """For a query with the collation `ANY_CASE`."""
    own = {"owner_id": scope.owner}
    teams = {"team_digest": {"$in": [team_digest(team) for team in scope.teams]}}
    if scope.owner is None:
        return teams
    return {"$or": [own, teams]} if scope.teams else own


def keyed(keys: Collection[str], scope: Scope) -> Document:
    """For a query without a collation, since with one it could not use the index of ids.

    Earlier releases stored no key. It was then the id, or what the id was derived from.
    """
    ids = [*keys, *(derived_id(key, scope.owner or "") for key in keys)]
    own = [] if scope.owner is None else [{"owner_id": in_any_case(scope.owner)}]
    held = {"$or": [*own, within(Scope(teams=scope.teams))]}
    return {"$and": [{"$or": [{"key": {"$in": list(keys)}}, {"_id": {"$in": ids}}]}, held]}
