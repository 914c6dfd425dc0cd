"""Finding what a manifest's keys name. A key is its entry's team's, or else the caller's own, even for an admin."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Generic, Protocol, TypeVar

from app.definitions.keys import new_id
from app.definitions.playbooks.models import Playbook, PlaybookRef
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Task
from app.kit.errors import Outdated
from app.kit.identity.access import Ownership, Scope, require_member
from app.kit.identity.caller import Caller

T = TypeVar("T", Task, Playbook)


class Store(Protocol[T]):
    async def find(self, its_id: str, /) -> T | None: ...

    async def keyed(self, key: str, scope: Scope) -> list[T]: ...


@dataclass(frozen=True)
class Lookup(Generic[T]):
    store: Store[T]
    caller: Caller

    async def entry(self, key: str, team: str | None) -> T | None:
        """If the team has no such key but the caller has, the entry gives theirs to the team."""
        found = await self._candidates(key, team)
        return next((each for each in found if each.team in (team, None)), None)

    async def reference(self, key: str, team: str | None) -> T | None:
        """A reference can also mean what the caller owns in another team."""
        return next(iter(await self._candidates(key, team)), None)

    async def new_id(self, key: str, team: str | None) -> str:
        """Whoever applies the key gets the same id, so racing applies make one. What has changed hands keeps its id."""
        holder = Ownership(self.caller.email, team).holder
        for taken in count():
            if not (other := await self.store.find(its_id := new_id(key, holder, taken))):
                break
            if (other.key, other.ownership.holder) == (key, holder):
                raise Outdated("Someone else has just made it.")
        return its_id

    async def _candidates(self, key: str, team: str | None) -> list[T]:
        """The likeliest first."""
        require_member(self.caller, team)
        found = await self.store.keyed(key, Scope.of(Ownership(self.caller.email, team)))
        ours = [each for each in found if (team and each.team == team) or self.caller.owns(each.owner_id)]
        return sorted(ours, key=lambda each: (each.team != team, each.team is not None, each.key != key))


async def keys_of(playbooks: PlaybookStore, references: Iterable[PlaybookRef | None]) -> dict[str, str]:
    """By id."""
    found = [await playbooks.find(its_id) for its_id in {each.id for each in references if each}]
    return {playbook.id: playbook.key for playbook in found if playbook}
