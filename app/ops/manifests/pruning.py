"""What an earlier manifest made, and this one no longer holds."""

from collections.abc import Sequence
from operator import attrgetter

from app.definitions.playbooks.models import Playbook
from app.definitions.tasks.dependents import Dependents
from app.definitions.tasks.documents import StoredTask
from app.kit.identity.access import Ownership, Scope
from app.kit.identity.caller import Caller
from app.ops.manifests.models import Change, Manifest


async def deletions(
    dependents: Dependents, manifest: Manifest, planned: Sequence[Change], caller: Caller
) -> list[Change]:
    """In an order in which they can be made. Only the teams that the manifest names are touched, and the caller's own
    only if it has an entry without a team.
    """
    teams = {entry.team for entry in manifest.tasks} | {entry.team for entry in manifest.playbooks}
    scope = Scope(caller.email if None in teams else None, frozenset(filter(None, teams)))
    holders = {Ownership(caller.email, team).holder for team in teams}
    accounted = {(change.kind, change.id) for change in planned}

    def is_left_over(kind: str, each: StoredTask | Playbook) -> bool:
        from_a_manifest = each.key != each.id
        return from_a_manifest and each.ownership.holder in holders and (kind, each.id) not in accounted

    tasks = sorted(await dependents.tasks.outlines(scope), key=attrgetter("key"))
    found = [Change.deletion("task", each, each.name) for each in tasks if is_left_over("task", each)]
    accounted |= {(change.kind, change.id) for change in found}

    references = [each.playbook for each in manifest.tasks] + [each.fallback for each in manifest.tasks]
    named = {ref.id for ref in references + [each.fallback for each in manifest.playbooks] if ref}
    playbooks = await dependents.playbooks.search(scope, after="", limit=0)
    left = [each for each in playbooks if is_left_over("playbook", each) and named.isdisjoint([each.key, each.id])]
    users = {each.id: {(user.kind, user.id) for user in await dependents.users(each.id)} for each in left}
    # One that something else still uses stays. Deleting another can free it.
    while free := [each for each in left if is_left_over("playbook", each) and users[each.id] <= accounted]:
        found += [Change.deletion("playbook", each, each.draft.name) for each in free]
        accounted |= {("playbook", each.id) for each in free}
    return found
