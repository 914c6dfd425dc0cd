"""Finding the tasks or playbooks of a scope."""

from pymongo import IndexModel

from app.definitions.keys import derived_id
from app.kit.identity.access import Scope
from app.kit.ids import digest
from app.kit.storage.mongo import ANY_CASE, Document

INDEXES = (
    IndexModel([("owner_id", 1), ("_id", 1)], collation=ANY_CASE, name="owner_in_any_case"),
    IndexModel("team_digest", collation=ANY_CASE, sparse=True),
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


def keyed(key: str, scope: Scope) -> Document:
    """Earlier releases stored no key. It was then the id, or what the id was derived from."""
    named = {"$or": [{"key": key}, {"_id": {"$in": [key, derived_id(key, scope.owner or "")]}}]}
    return {"$and": [within(scope), named]}
